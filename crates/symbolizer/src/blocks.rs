//! Small scattered reads from a large file, in little memory.

use std::cell::RefCell;

use crate::SharedFile;

const BLOCK_SIZE: u64 = 1024;
const SLOTS: usize = 61;

/// The longest name that is read from a string table. Mangled C++ templates reach tens of kilobytes.
const MAX_NAME: usize = 256 << 10;

/// A file behind a direct-mapped cache.
pub(crate) struct Blocks {
    file: SharedFile,
    size: u64,
    slots: RefCell<Vec<Slot>>,
}

#[derive(Clone, Default)]
struct Slot {
    block: Option<u64>,
    bytes: Vec<u8>,
}

impl Blocks {
    pub(crate) fn new(file: SharedFile) -> Self {
        Self { size: file.size(), file, slots: RefCell::new(vec![Slot::default(); SLOTS]) }
    }

    /// Shows `visit` the bytes from `offset` to the end of their block, which are never none.
    fn visit<T>(&self, offset: u64, visit: impl FnOnce(&[u8]) -> T) -> Option<T> {
        if offset >= self.size {
            return None;
        }
        let block = offset / BLOCK_SIZE;
        let slot = &mut self.slots.borrow_mut()[(block % SLOTS as u64) as usize];
        if slot.block != Some(block) {
            slot.block = None;
            slot.bytes.resize((self.size - block * BLOCK_SIZE).min(BLOCK_SIZE) as usize, 0);
            self.file.read_exact_at(&mut slot.bytes, block * BLOCK_SIZE).ok()?;
            slot.block = Some(block);
        }
        Some(visit(&slot.bytes[(offset % BLOCK_SIZE) as usize..]))
    }

    pub(crate) fn fill(&self, mut offset: u64, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let length = self.visit(offset, |bytes| {
                let length = bytes.len().min(buffer.len());
                buffer[..length].copy_from_slice(&bytes[..length]);
                length
            })?;
            offset += length as u64;
            buffer = &mut buffer[length..];
        }
        Some(())
    }

    /// `size` bytes, or fewer at the end of the file.
    pub(crate) fn up_to(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.size.checked_sub(offset)?.min(size) as usize];
        self.fill(offset, &mut bytes).map(|()| bytes)
    }

    /// The UTF-8 text that ends in a NUL.
    pub(crate) fn text(&self, offset: u64) -> Option<String> {
        let mut text = Vec::new();
        while text.len() <= MAX_NAME {
            let ended = self.visit(offset.checked_add(text.len() as u64)?, |bytes| {
                let end = memchr::memchr(0, bytes);
                text.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
                end.is_some()
            })?;
            if ended {
                return Some(String::from_utf8_lossy(&text).into_owned());
            }
        }
        None
    }
}
