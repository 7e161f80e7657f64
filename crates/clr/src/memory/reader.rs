//! Fields in a process's memory.

use std::sync::Arc;

use super::Memory;
use super::blocks::BlockCache;

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The process has exited, the memory was freed, or a pointer is wrong.
    #[error("a pointer leads to no memory")]
    Unreadable,
    /// This check failed: the layout is wrong, or the structure was changing.
    #[error("{0}")]
    Inconsistent(&'static str),
    /// The structures are sound, but the assembly's metadata could not be found.
    #[error("an assembly's metadata could not be found")]
    NoMetadata,
}

pub(super) type Result<T> = std::result::Result<T, Refusal>;

pub(super) fn check(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Refusal::Inconsistent(otherwise)) }
}

/// An address in the target. Arithmetic wraps, since the target chooses both operands.
pub(super) trait Offset {
    fn plus(self, bytes: u64) -> u64;
}

impl Offset for u64 {
    fn plus(self, bytes: u64) -> u64 {
        self.wrapping_add(bytes)
    }
}

/// It reads through a cache, which must soon be restarted.
pub(super) struct Reader {
    pub(super) cache: BlockCache,
}

impl Reader {
    pub(super) fn new(memory: Arc<dyn Memory>) -> Self {
        Self { cache: BlockCache::new(memory) }
    }

    /// A reader that has seen nothing yet.
    pub(super) fn afresh(&self) -> Self {
        Self { cache: self.cache.afresh() }
    }

    #[inline(always)]
    fn bytes_from(&mut self, address: u64) -> Result<&[u8]> {
        self.cache.bytes_from(address).ok_or(Refusal::Unreadable)
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self, address: u64) -> Result<[u8; N]> {
        match self.bytes_from(address)?.first_chunk() {
            Some(bytes) => Ok(*bytes),
            None => self.array_across_reads(address).ok_or(Refusal::Unreadable),
        }
    }

    #[cold]
    fn array_across_reads<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        self.bytes(address, N as u32, u32::MAX).ok()?.try_into().ok()
    }

    #[inline]
    pub(super) fn u8(&mut self, address: u64) -> Result<u8> {
        self.array(address).map(u8::from_le_bytes)
    }

    #[inline]
    pub(super) fn u16(&mut self, address: u64) -> Result<u16> {
        self.array(address).map(u16::from_le_bytes)
    }

    #[inline]
    pub(super) fn u32(&mut self, address: u64) -> Result<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    #[inline]
    pub(super) fn pointer(&mut self, address: u64) -> Result<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    /// `size` bytes, where the target says how many and there are never more than `limit`.
    pub(super) fn bytes(&mut self, address: u64, size: u32, limit: u32) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(address, size, limit, &mut bytes).map(|()| bytes)
    }

    /// The same, added to `bytes`.
    pub(super) fn append(&mut self, address: u64, size: u32, limit: u32, bytes: &mut Vec<u8>) -> Result<()> {
        check(size <= limit, "a size is beyond its limit")?;
        let (first, end) = (bytes.len(), bytes.len() + size as usize);
        bytes.reserve_exact(size as usize);
        while bytes.len() < end {
            let rest = self.bytes_from(address.plus((bytes.len() - first) as u64))?;
            bytes.extend_from_slice(&rest[..rest.len().min(end - bytes.len())]);
        }
        Ok(())
    }

    /// The bytes up to a NUL.
    pub(super) fn c_string(&mut self, address: u64) -> Result<Vec<u8>> {
        const MAX_LENGTH: usize = 64 << 10;
        let mut bytes = Vec::with_capacity(64);
        loop {
            let rest = self.bytes_from(address.plus(bytes.len() as u64))?;
            let end = memchr::memchr(0, rest);
            bytes.extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
            check(bytes.len() <= MAX_LENGTH, "a name does not end")?;
            if end.is_some() {
                return Ok(bytes);
            }
        }
    }

    /// A [`c_string`](Self::c_string) that is [`printable`].
    pub(super) fn name(&mut self, address: u64) -> Result<String> {
        printable(&self.c_string(address)?).map(str::to_owned)
    }
}

/// UTF-8 without control characters.
pub(super) fn printable(name: &[u8]) -> Result<&str> {
    let name = str::from_utf8(name).ok().filter(|name| !name.contains(char::is_control));
    name.ok_or(Refusal::Inconsistent("a name is not text"))
}
