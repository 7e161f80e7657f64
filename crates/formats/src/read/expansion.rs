//! Bounds how far packed data expands: in each layer, and through all of them.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use perfbridge_archive::limits::{COMPRESSION_RATIO, expansion};

/// The size of the outermost file, or as much of a pipe as has been read.
#[derive(Default)]
pub(crate) struct OuterSize(AtomicU64);

impl OuterSize {
    pub(super) fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    /// The most that anything inside it may expand to.
    pub(super) fn expanded(&self) -> u64 {
        expansion(self.get())
    }

    /// The outermost stream, which is measured as it is read.
    pub(super) fn measure(&self, stream: impl Read + Send) -> impl Read + Send {
        Watched(stream, |count| {
            self.add(count);
            Ok(())
        })
    }

    /// A stream from inside it, which fails once it has expanded too far.
    pub(super) fn bound(&self, stream: impl Read + Send) -> impl Read + Send {
        let mut produced = 0;
        Watched(stream, move |count| {
            produced += count;
            if produced > self.expanded() { Err(too_far()) } else { Ok(()) }
        })
    }
}

/// A decompressor that refuses a bomb, and takes an early end for the end.
pub(super) struct Inflating<D> {
    decoder: D,
    consumed: fn(&D) -> u64,
    produced: u64,
    pub(super) cut_short: bool,
}

impl<D> Inflating<D> {
    pub(super) fn new(decoder: D, consumed: fn(&D) -> u64) -> Self {
        Self { decoder, consumed, produced: 0, cut_short: false }
    }
}

impl<D: Read> Read for Inflating<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match self.decoder.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.cut_short = true;
                0
            }
            result => result?,
        };
        self.produced += count as u64;
        if self.produced > expansion((self.consumed)(&self.decoder)) {
            return Err(too_far());
        }
        Ok(count)
    }
}

fn too_far() -> io::Error {
    io::Error::other(format!(
        "it expands more than {COMPRESSION_RATIO} times, which no capture does; if you trust it, unpack it first"
    ))
}

struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64).map(|()| count)
    }
}
