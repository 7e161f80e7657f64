//! Limits that are used up as an image is read.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

/// How much more of something an image may take.
pub(super) struct Quota {
    left: Cell<u64>,
    /// What is said once it is used up.
    refusal: String,
}

impl Quota {
    pub(super) fn new(amount: u64, refusal: String) -> Self {
        Self { left: Cell::new(amount), refusal }
    }

    pub(super) fn renew(&self, amount: u64) {
        self.left.set(amount);
    }

    pub(super) fn spend(&self, amount: u64) -> io::Result<()> {
        let left = self.left.get().checked_sub(amount);
        left.map(|left| self.left.set(left)).ok_or_else(|| io::Error::other(self.refusal.clone()))
    }

    /// `source`, which spends each byte that is read or skipped.
    pub(super) fn meter<R>(&self, source: R) -> Metered<'_, R> {
        Metered { source, quota: self }
    }
}

pub(super) struct Metered<'a, R> {
    source: R,
    quota: &'a Quota,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.quota.spend(count as u64).map(|()| count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (before, after) = (self.source.stream_position()?, self.source.seek(to)?);
        self.quota.spend(after.saturating_sub(before)).map(|()| after)
    }
}
