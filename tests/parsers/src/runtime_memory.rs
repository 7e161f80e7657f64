//! The reader of a .NET runtime's memory.

use std::sync::Arc;

use perfbridge_clr::memory::{Code, Memory, Region, Runtime, RuntimeLibrary, Target};
use perfbridge_symbolizer::{MappedFile, RuntimeExports};

/// The address at which an input lies. It starts with `g_dacTable`, and has the major version and an arm64 flag at 8.
pub const MEMORY_BASE: u64 = 0x7f00_0000_0000;

/// From this offset on an input is a mapping of its own, as an assembly from a byte array is.
pub const IMAGE_OFFSET: u64 = 0x5000;

struct Flat(Vec<u8>);

impl Memory for Flat {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let offset = usize::try_from(address.wrapping_sub(MEMORY_BASE)).unwrap_or(usize::MAX);
        let bytes = self.0.get(offset..).unwrap_or_default();
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        length
    }
}

struct OneMapping(Region);

impl Target for OneMapping {
    fn region(&mut self, address: u64) -> Option<Region> {
        self.0.range.contains(&address).then(|| self.0.clone())
    }

    fn file(&mut self, _address: u64) -> Option<Arc<MappedFile>> {
        None
    }

    fn refresh(&mut self) {}
}

/// The name and the size of each method in the memory of a runtime.
pub fn methods_in_memory(bytes: &[u8]) -> Option<Vec<(String, u64)>> {
    let (major, is_arm64) = (Some(u32::from(*bytes.get(8)?)), *bytes.get(9)? != 0);
    let mut empty_library = b"\x7fELF\x02\x01\x01".to_vec();
    empty_library.resize(64, 0);
    let file = Arc::new(MappedFile::open(Arc::new(empty_library), "libcoreclr.so").unwrap());
    let descriptor = (*bytes.get(10)? != 0).then_some(16);
    let exports = RuntimeExports { major, dac_table: 0, descriptor };
    let library = RuntimeLibrary { file, exports, load_bias: MEMORY_BASE, is_arm64 };
    let image =
        Region { range: MEMORY_BASE + IMAGE_OFFSET..MEMORY_BASE + bytes.len() as u64, file_offset: 0 };
    let mut runtime =
        Runtime::attach(&library, Arc::new(Flat(bytes.to_vec())), Box::new(OneMapping(image))).ok()?;

    let (mut snapshot, mut methods) = (runtime.snapshot(), Vec::new());
    for heap in snapshot.heaps().ok()? {
        let starts = snapshot.starts(&heap, 0).unwrap_or_default();
        snapshot.prefetch(&starts, 64);
        for start in starts {
            if let Ok(Code::Method(body)) = snapshot.code_at(start.wrapping_add(1))
                && let Ok(compiled) = snapshot.describe(&body)
            {
                compiled.inlining.iter().for_each(|inlining| _ = inlining.calls_at(4));
                let name = format!("{}!{}", compiled.method.assembly.module.name, compiled.method.function);
                methods.push((name, body.range.end - body.range.start));
            }
        }
    }
    Some(methods)
}

pub(crate) fn any(bytes: &[u8]) -> bool {
    methods_in_memory(bytes).is_some_and(|methods| !methods.is_empty())
}
