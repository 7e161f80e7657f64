//! What the topics share.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use perfbridge_symbolizer::{Detail, Found, MappedFile, ModuleFinder, Wanted, symbolize};
use perfbridge_trace::{Frame, FrameId, Module, Trace};

/// Runs a shell command in `folder`, for its output.
pub(crate) fn shell(folder: &Path, command: &str) -> String {
    let output = Command::new("bash").args(["-euc", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn open(path: &Path) -> MappedFile {
    MappedFile::open(Found::open(path).unwrap().file, path.to_str().unwrap()).unwrap()
}

/// The module that a capture would record for this file.
pub(crate) fn module_of(path: &Path) -> Module {
    open(path).image(0).unwrap().module.clone()
}

pub(crate) fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap()
}

/// A trace with a frame for each address, in order, after symbolizing.
pub(crate) fn symbolized(
    module: &Module,
    addresses: &[u64],
    finder: &dyn ModuleFinder,
    detail: Detail,
) -> Trace {
    let mut trace = Trace::default();
    let module = trace.modules.push(module.clone());
    for &address in addresses {
        trace.frames.push_distinct(Frame::Address { module, address });
    }
    symbolize(&mut trace, finder, detail);
    trace
}

/// Each frame as it is shown, with `;` before what is inlined.
pub(crate) fn shown(trace: &Trace) -> Vec<String> {
    trace.frames.iter().map(|(frame, _)| shown_frame(trace, frame)).collect()
}

pub(crate) fn shown_frame(trace: &Trace, frame: FrameId) -> String {
    trace.namings(frame).map(|naming| naming.to_string()).collect::<Vec<_>>().join(";")
}

/// A finder that offers what a function gives it.
pub(crate) struct Offer<F>(pub(crate) F);

impl<F: Fn(&Wanted) -> Option<Vec<u8>> + Sync> ModuleFinder for Offer<F> {
    fn find<'a>(&'a self, _: &'a Module, wanted: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        Box::new(
            self.0(wanted).map(|bytes| Found { file: Arc::new(bytes), origin: "offered".into() }).into_iter(),
        )
    }
}
