//! Finds a log's buffers, also beyond a damaged one.

use std::io::{self, Read, SeekFrom};

use perfbridge_clr::bytes::Reader;

use super::record::{Outline, PREFIX_SIZE};
use super::{Source, xpress};

pub(super) const HEADER_SIZE: usize = 72;

/// ETW's own limit.
pub(super) const MAX_SIZE: usize = 16 << 20;

/// Holds a buffer's header and its first record's prefix, however that is compressed.
const PEEK_SIZE: usize = 128;
const SEARCH_WINDOW: usize = 1 << 16;

const WIDE_CPU: u16 = 0x20;
const COMPRESSED: u16 = 0x40;

/// Where a run of one CPU's records lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub(super) offset: u64,
    /// On disk, with the header.
    stored_size: usize,
    /// Of its records, expanded.
    pub(super) size: usize,
    is_compressed: bool,
    pub(super) cpu: u16,
    /// The time of its first record, if it has one.
    pub(super) ticks: Option<i64>,
}

impl Buffer {
    /// The buffer at `offset`, if its first bytes make sense.
    fn parse(bytes: &[u8], offset: u64, nominal_size: usize) -> Option<Self> {
        let (header, body) = bytes.split_at_checked(HEADER_SIZE)?;
        let at = |offset: usize| Reader::new(&header[offset..]);
        let (stored_size, used, flags) = (at(0).u32()? as usize, at(48).u32()? as usize, at(52).u16()?);
        let is_compressed = flags & COMPRESSED != 0;
        let fits = (HEADER_SIZE..=MAX_SIZE).contains(&stored_size)
            && used <= if is_compressed { nominal_size } else { stored_size };
        let size = used.checked_sub(HEADER_SIZE).filter(|_| fits)?;

        let prefix = &mut [0; PREFIX_SIZE][..size.min(PREFIX_SIZE)];
        if is_compressed {
            xpress::expand(body, prefix)?;
        } else {
            prefix.copy_from_slice(body.get(..prefix.len())?);
        }
        let ticks = if size == 0 { None } else { Outline::read(prefix)?.ticks };
        let cpu = at(40).u16()? & if flags & WIDE_CPU == 0 { 0xff } else { 0xffff };
        Some(Self { offset, stored_size, size, is_compressed, cpu, ticks })
    }

    fn is_whole(&self, source: &mut dyn Source) -> bool {
        self.load(source, &mut Vec::new(), &mut Vec::new()).is_ok_and(|loaded| loaded.is_some())
    }

    /// Puts its records into `records`. `None` if they do not expand to their stated size.
    pub(super) fn load(
        &self,
        source: &mut dyn Source,
        records: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> io::Result<Option<()>> {
        source.seek(SeekFrom::Start(self.offset + HEADER_SIZE as u64))?;
        records.resize(self.size, 0);
        if !self.is_compressed {
            return source.read_exact(records).map(Some);
        }
        scratch.resize(self.stored_size - HEADER_SIZE, 0);
        source.read_exact(scratch)?;
        // A last word of flags may follow the data.
        Ok(xpress::expand(scratch, records).filter(|&left| left <= 4).map(drop))
    }
}

/// The chain of buffers in one log.
#[derive(Debug, Default)]
pub(super) struct Chain {
    pub(super) buffers: Vec<Buffer>,
    /// Where it had to be picked up again.
    pub(super) breaks: Vec<u64>,
    pub(super) is_cut_off: bool,
}

impl Chain {
    pub(super) fn follow(source: &mut dyn Source, nominal_size: u32) -> io::Result<Self> {
        let nominal_size = (nominal_size as usize).min(MAX_SIZE);
        let end = source.seek(SeekFrom::End(0))?;
        let (mut chain, mut offset, mut searched) = (Self::default(), 0, 0);
        while offset < end {
            let peek = read_at(source, offset, PEEK_SIZE)?;
            let buffer = Buffer::parse(&peek, offset, nominal_size);
            if let Some(buffer) = buffer.filter(|buffer| offset + buffer.stored_size as u64 <= end) {
                chain.buffers.push(buffer);
                offset += buffer.stored_size as u64;
                continue;
            }
            // The fault may be in the size of the buffer before, which then led astray.
            let from = chain.buffers.last().map_or(0, |last| last.offset).max(searched) + 1;
            match search(source, from, end, nominal_size)? {
                Some(next) => {
                    let misleading = chain.buffers.pop_if(|last| next < offset || !last.is_whole(source));
                    chain.breaks.push(misleading.map_or(offset, |last| last.offset));
                    (offset, searched) = (next, next);
                }
                None => {
                    // A log of a fixed size ends in buffers that were never used.
                    chain.is_cut_off = peek.len() < PEEK_SIZE || peek.iter().any(|&byte| byte != 0);
                    break;
                }
            }
        }
        Ok(chain)
    }
}

/// The first whole buffer from `from` on. Beyond the usual checks, its two counts of used bytes must agree.
fn search(source: &mut dyn Source, from: u64, end: u64, nominal_size: usize) -> io::Result<Option<u64>> {
    for start in (from..end).step_by(SEARCH_WINDOW) {
        let window = read_at(source, start, SEARCH_WINDOW + PEEK_SIZE - 1)?;
        let found = (start..).zip(window.windows(PEEK_SIZE)).find(|&(offset, bytes)| {
            bytes[4..8] == bytes[48..52]
                && Buffer::parse(bytes, offset, nominal_size)
                    .is_some_and(|buffer| buffer.ticks.is_some() && offset + buffer.stored_size as u64 <= end)
        });
        if let Some((offset, _)) = found {
            return Ok(Some(offset));
        }
    }
    Ok(None)
}

/// As much of a part of `source` as exists.
pub(super) fn read_at(source: &mut dyn Source, offset: u64, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size);
    source.seek(SeekFrom::Start(offset))?;
    source.take(size as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
