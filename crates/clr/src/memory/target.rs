//! What the reader needs of a process. It does no I/O of its own.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use perfbridge_symbolizer::{FileData, MappedFile, SharedFile};

/// A process's memory.
pub trait Memory: Send + Sync {
    /// Fills `buffer` as far as the memory can be read, and says how far that was.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// Fills `buffer`, which is as long as `ranges` together, with one after another. Says how far it came.
    ///
    /// It is only a cheaper way than [`read`](Self::read), and may stop where that would not.
    fn read_all(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        for range in ranges {
            let end = filled + (range.end - range.start) as usize;
            filled += self.read(range.start, &mut buffer[filled..end]);
            if filled < end {
                break;
            }
        }
        filled
    }
}

/// One mapping of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// Its addresses.
    pub range: Range<u64>,
    /// Where it starts in its file.
    pub file_offset: u64,
}

/// The mappings of a process, in which its assemblies' metadata lies.
pub trait Target: Send {
    /// The mapping that holds `address`. The answer may be as old as the last [`refresh`](Self::refresh).
    fn region(&mut self, address: u64) -> Option<Region>;

    /// The file that is mapped at `address`, if it is an ELF or PE file.
    fn file(&mut self, address: u64) -> Option<Arc<MappedFile>>;

    /// Has later answers reflect the mappings as they are now.
    fn refresh(&mut self);
}

/// A range of memory, read like a file.
pub(super) fn slice(memory: &Arc<dyn Memory>, range: Range<u64>) -> SharedFile {
    Arc::new(MemorySlice { memory: Arc::clone(memory), range })
}

struct MemorySlice {
    memory: Arc<dyn Memory>,
    range: Range<u64>,
}

impl FileData for MemorySlice {
    fn size(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let fits = offset.checked_add(buffer.len() as u64).is_some_and(|end| end <= self.size());
        if fits && self.memory.read(self.range.start + offset, buffer) == buffer.len() {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
}
