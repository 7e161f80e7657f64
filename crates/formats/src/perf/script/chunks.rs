//! Cuts the text into chunks of whole lines.

use std::io::{self, Read};

use memchr::{memmem, memrchr};

use crate::limits;

/// Small enough to stay in a core's cache between the read and the scan.
pub(super) const CHUNK_SIZE: usize = 256 << 10;

pub(super) enum Fault {
    Io(io::Error),
    LongLine,
}

pub(super) struct Chunks<R> {
    input: R,
    /// What was read past the last chunk's end.
    carried: Vec<u8>,
    count: usize,
    is_done: bool,
}

impl<R: Read> Chunks<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, carried: Vec::new(), count: 0, is_done: false }
    }

    /// Puts the next chunk at the start of `buffer`, and gives its number and its length.
    pub(super) fn next(&mut self, buffer: &mut Vec<u8>) -> Option<(usize, Result<usize, Fault>)> {
        if self.is_done {
            return None;
        }
        let length = self.fill(buffer);
        self.is_done |= length.is_err();
        self.count += 1;
        Some((self.count - 1, length))
    }

    fn fill(&mut self, buffer: &mut Vec<u8>) -> Result<usize, Fault> {
        let mut length = self.carried.len();
        buffer.resize(buffer.len().max(length), 0);
        buffer[..length].copy_from_slice(&self.carried);
        loop {
            let (start, wanted) = (length, length + CHUNK_SIZE);
            buffer.resize(buffer.len().max(wanted), 0);
            while length < wanted {
                match self.input.read(&mut buffer[length..wanted]) {
                    Ok(0) => {
                        self.is_done = true;
                        return Ok(length);
                    }
                    Ok(count) => length += count,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(Fault::Io(error)),
                }
            }
            if let Some(end) = last_boundary(&buffer[start..length]) {
                buffer[start + end..length].clone_into(&mut self.carried);
                return Ok(start + end);
            }
            if length > limits::LINE_LENGTH {
                return Err(Fault::LongLine);
            }
        }
    }
}

/// Before a frame if one is near, because a warning that split a line must stay in one chunk with both halves.
fn last_boundary(text: &[u8]) -> Option<usize> {
    let tail = text.len().saturating_sub(4096);
    memmem::rfind(&text[tail..], b"\n\t")
        .map(|at| tail + at)
        .or_else(|| memrchr(b'\n', text))
        .map(|at| at + 1)
}
