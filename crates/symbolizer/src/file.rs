//! Files as bytes at offsets. They are read, never mapped: a live process may truncate them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use crate::Error;

/// The most that is read or unpacked in one piece.
pub(crate) const MAX_PIECE: u64 = 2 << 30;

/// How many times its packed size a piece may unpack to. Deflate itself reaches 1,032.
const MAX_COMPRESSION_RATIO: u64 = 1100;

/// A file's content, which several threads may read at once.
pub trait FileData: Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset` on.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Reads some bytes, or none at the end. Files in `/proc`, which claim to be empty, are read this way.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let length = self.size().saturating_sub(offset).min(buffer.len() as u64) as usize;
        if length > 0 {
            self.read_exact_at(&mut buffer[..length], offset)?;
        }
        Ok(length)
    }
}

/// A file with several owners.
pub type SharedFile = Arc<dyn FileData>;

impl FileData for File {
    fn size(&self) -> u64 {
        self.metadata().map_or(0, |metadata| metadata.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        Stream { file: self, position: offset }.read_exact(buffer)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(self, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(self, buffer, offset);
    }
}

impl FileData for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        usize::try_from(offset).ok().and_then(|start| self.get(start..)).unwrap_or(&[]).read_exact(buffer)
    }
}

/// A file within a file.
struct Slice {
    file: SharedFile,
    start: u64,
    size: u64,
}

impl FileData for Slice {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if !fits(offset, buffer.len() as u64, self.size) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.file.read_exact_at(buffer, self.start + offset)
    }
}

fn fits(offset: u64, size: u64, within: u64) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= within)
}

/// A part of `file` as a file of its own, if `file` is long enough.
pub fn slice(file: &SharedFile, start: u64, size: u64) -> Option<SharedFile> {
    fits(start, size, file.size()).then(|| Arc::new(Slice { file: file.clone(), start, size }) as SharedFile)
}

/// Reads a part of `file`, allocating nothing that the file does not back.
pub(crate) fn read(file: &SharedFile, offset: u64, size: u64, part: &'static str) -> Result<Vec<u8>, Error> {
    if !fits(offset, size, file.size()) {
        return Err(Error::Damaged(part));
    }
    if size > MAX_PIECE {
        return Err(Error::TooLarge(part));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// The most that `packed_size` bytes may unpack to.
pub(crate) fn unpacked_limit(packed_size: u64) -> u64 {
    packed_size.saturating_mul(MAX_COMPRESSION_RATIO).min(MAX_PIECE)
}

/// Everything that `decoder` makes of `packed_size` bytes.
pub(crate) fn unpack(decoder: impl Read, packed_size: u64, part: &'static str) -> Result<Vec<u8>, Error> {
    let limit = unpacked_limit(packed_size);
    let mut bytes = Vec::new();
    decoder.take(limit + 1).read_to_end(&mut bytes).map_err(|_| Error::Damaged(part))?;
    if bytes.len() as u64 > limit { Err(Error::TooLarge(part)) } else { Ok(bytes) }
}

/// A file with a position, for the libraries that want one.
pub struct Stream<F = SharedFile> {
    file: F,
    position: u64,
}

impl Stream {
    /// Starts at the first byte.
    pub fn new(file: &SharedFile) -> Self {
        Self { file: file.clone(), position: 0 }
    }
}

impl<F: std::ops::Deref<Target: FileData>> Read for Stream<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Stream {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(delta) => self.file.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl<F> std::fmt::Debug for Stream<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").field("position", &self.position).finish_non_exhaustive()
    }
}
