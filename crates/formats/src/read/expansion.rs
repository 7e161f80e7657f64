//! Keeps the ratios of layers of packing from multiplying.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use perfbridge_archive::limits::{COMPRESSION_RATIO, expansion};

/// The size of the outermost file, or as much of a pipe as has been read.
#[derive(Default)]
pub(super) struct OuterSize(AtomicU64);

impl OuterSize {
    pub(super) fn add(&self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The most that anything inside it may expand to.
    pub(super) fn expanded(&self) -> u64 {
        expansion(self.0.load(Ordering::Relaxed))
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

pub(super) fn too_far() -> io::Error {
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
