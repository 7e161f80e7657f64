//! Looks for a file in a container image.

use std::sync::Arc;
use std::time::Duration;

use perfbridge_sources::{Client, Place, Progress, SymbolSources};
use perfbridge_symbolizer::{ModuleFinder, Wanted};
use perfbridge_trace::{BuildId, Module, ModuleKind};
use tempfile::NamedTempFile;

/// The file that is looked for.
pub const SOUGHT: &str = "/nonexistent/app/lib.so";

struct NoDownloads;

impl Progress for NoDownloads {
    fn start(&self, name: &str, _: Option<u64>) -> Box<dyn FnMut(u64)> {
        panic!("an image led to a download of {name}")
    }
}

pub(crate) fn image(bytes: &[u8]) -> bool {
    let tarball = NamedTempFile::new().unwrap();
    std::fs::write(&tarball, with_right_checksums(bytes.to_vec())).unwrap();
    let client = Arc::new(Client::new(Duration::ZERO, Box::new(NoDownloads)));
    let Ok(sources) = SymbolSources::new(vec![Place::Image(tarball.path().into())], None, client) else {
        return false;
    };
    let mut module = Module::new(ModuleKind::Elf, SOUGHT);
    module.identity.build_id = Some(BuildId(vec![1; 20]));
    let found: Vec<_> = sources.find(&module, &Wanted::Binary).collect();
    for file in found.iter().map(|found| &found.file) {
        file.read_exact_at(&mut vec![0; file.size() as usize], 0).expect("a file that is offered is whole");
    }
    !found.is_empty()
}

/// No change to a tar header would get past its checksum.
fn with_right_checksums(mut bytes: Vec<u8>) -> Vec<u8> {
    for header in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    bytes
}
