//! A cache of a process's memory. A read costs little more for a kilobyte than for a field, and related structures
//! lie side by side.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Memory;

/// Every read is of whole blocks of this size.
const BLOCK: u64 = 256;

/// Past this many bytes, or single reads, the cache starts afresh.
const CAPACITY: usize = 192 << 10;
const MAX_SINGLE_READS: usize = 64;

/// Ranges this close are read as one. No page fits between them, so none is touched that was not asked for.
const MAX_GAP: u64 = 1024;

/// How much is read around an address that is not in the cache. It never crosses a page, so it is readable as a whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReadSize {
    /// For a walk through many structures, which follow each other.
    Page = 4096,
    /// For a few scattered structures. Those are in no cache of the processor, so their neighbours cost time.
    Small = 1024,
}

/// Adjacent blocks that were read together.
#[derive(Clone, Copy, Default)]
struct Run {
    address: u64,
    /// In the cache's bytes.
    offset: u32,
    length: u32,
}

/// What it gives may be as old as its last [`restart`](Self::restart).
pub(super) struct BlockCache {
    memory: Arc<dyn Memory>,
    read_size: ReadSize,
    /// By each block's address.
    runs: FxHashMap<u64, Run>,
    /// The fields of a structure are asked for in a row.
    last: Run,
    bytes: Vec<u8>,
    used: usize,
    single_reads: usize,
    /// The most bytes that were in use after prefetching, since the last restart for a walk.
    prefetched: usize,
}

impl BlockCache {
    pub(super) fn new(memory: Arc<dyn Memory>) -> Self {
        let (runs, last, bytes, used, single_reads, prefetched) = Default::default();
        Self { memory, read_size: ReadSize::Page, runs, last, bytes, used, single_reads, prefetched }
    }

    /// An empty cache of the same memory.
    pub(super) fn afresh(&self) -> Self {
        Self::new(Arc::clone(&self.memory))
    }

    /// Forgets all that it has read. A restart for a walk also frees the buffer, unless prefetching has been using much of it.
    pub(super) fn restart(&mut self, read_size: ReadSize) {
        if read_size == ReadSize::Page && 4 * std::mem::take(&mut self.prefetched) < self.bytes.len() {
            *self = self.afresh();
        }
        self.clear();
        self.read_size = read_size;
    }

    /// At least one byte from `address` on. `None` if it cannot be read.
    #[inline(always)]
    pub(super) fn bytes_from(&mut self, address: u64) -> Option<&[u8]> {
        if address.wrapping_sub(self.last.address) >= self.last.length.into() {
            self.last = self.run_at(address)?;
        }
        let Run { address: first, offset, length } = self.last;
        self.bytes.get(offset as usize + (address - first) as usize..offset as usize + length as usize)
    }

    /// Makes sure that most of the cache is free, since prefetching drops nothing.
    pub(super) fn make_room(&mut self) {
        if self.used > CAPACITY / 8 {
            self.clear();
        }
    }

    /// Reads together those of `ranges` that it lacks. `None` unless all of them fit and could be read.
    pub(super) fn prefetch(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) -> Option<()> {
        // Most come in order, which leaves few to sort.
        let mut ranges = joined(ranges.into_iter().filter_map(whole_blocks));
        ranges.sort_unstable_by_key(|range| range.start);
        let ranges = Vec::from_iter(joined(ranges).into_iter().filter_map(|range| self.lacking(range)));
        let end = self.used + total_size(&ranges);
        (end <= CAPACITY).then_some(())?;
        self.load(&ranges, |memory, buffer| memory.read_all(&ranges, buffer));
        self.prefetched = self.prefetched.max(self.used);
        (self.used == end).then_some(())
    }

    #[inline(never)]
    fn run_at(&mut self, address: u64) -> Option<Run> {
        self.runs.get(&(address & !(BLOCK - 1))).copied().or_else(|| self.read_around(address))
    }

    #[cold]
    fn read_around(&mut self, address: u64) -> Option<Run> {
        let size = self.read_size as usize;
        if self.used + size > CAPACITY || self.single_reads == MAX_SINGLE_READS {
            self.clear();
        }
        self.single_reads += 1;
        let start = address & !(size as u64 - 1);
        let range = start..start.checked_add(size as u64)?;
        self.load(&[range], |memory, buffer| memory.read(start, buffer));
        self.runs.get(&(address & !(BLOCK - 1))).copied()
    }

    /// `range` without the blocks at either end that are cached.
    fn lacking(&self, range: Range<u64>) -> Option<Range<u64>> {
        let blocks = (range.start / BLOCK..range.end / BLOCK).map(|index| index * BLOCK);
        let mut lacking = blocks.filter(|block| !self.runs.contains_key(block));
        let first = lacking.next()?;
        Some(first..lacking.next_back().unwrap_or(first) + BLOCK)
    }

    /// `ranges` are whole blocks, and fit. `read` fills a buffer with them, and says how far it came.
    fn load(&mut self, ranges: &[Range<u64>], read: impl FnOnce(&dyn Memory, &mut [u8]) -> usize) {
        let end = self.used + total_size(ranges);
        if end > self.bytes.len() {
            let size = end.next_power_of_two().min(CAPACITY);
            self.bytes.reserve_exact(size - self.bytes.len());
            self.bytes.resize(size, 0);
        }
        let mut left = read(&*self.memory, &mut self.bytes[self.used..end]) as u64;
        for range in ranges {
            let length = left.min(range.end - range.start) & !(BLOCK - 1);
            let run = Run { address: range.start, offset: self.used as u32, length: length as u32 };
            self.runs.extend((0..length / BLOCK).map(|index| (range.start + index * BLOCK, run)));
            (left, self.used) = (left - length, self.used + length as usize);
        }
    }

    fn clear(&mut self) {
        self.runs.clear();
        (self.last, self.used, self.single_reads) = (Run::default(), 0, 0);
    }
}

fn total_size(ranges: &[Range<u64>]) -> usize {
    ranges.iter().map(|range| (range.end - range.start) as usize).sum()
}

fn whole_blocks(range: Range<u64>) -> Option<Range<u64>> {
    let blocks = range.start & !(BLOCK - 1)..range.end.checked_next_multiple_of(BLOCK)?;
    (!blocks.is_empty()).then_some(blocks)
}

/// Joins each range to the one before it, if it starts in that or soon after.
fn joined(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut joined = Vec::<Range<u64>>::new();
    ranges.into_iter().for_each(|range| match joined.last_mut() {
        Some(last) if (last.start..=last.end.saturating_add(MAX_GAP)).contains(&range.start) => {
            last.end = last.end.max(range.end);
        }
        _ => joined.push(range),
    });
    joined
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    const READABLE: Range<u64> = 0x1000..0x100_0000;

    /// Each byte is a function of its address. It notes every read.
    #[derive(Default)]
    struct Pattern(Mutex<Vec<Range<u64>>>);

    fn byte(address: u64) -> u8 {
        (address % 251) as u8
    }

    impl Memory for Pattern {
        fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
            self.0.lock().unwrap().push(address..address + buffer.len() as u64);
            let readable = (address..).take_while(|at| READABLE.contains(at));
            buffer.iter_mut().zip(readable).map(|(place, at)| *place = byte(at)).count()
        }
    }

    #[track_caller]
    fn check(cache: &mut BlockCache, address: u64) {
        let Some(bytes) = cache.bytes_from(address) else { return assert!(!READABLE.contains(&address)) };
        assert!(!bytes.is_empty() && bytes.iter().zip(address..).all(|(&found, at)| found == byte(at)));
    }

    #[test]
    fn neighbours_are_read_as_one_and_nothing_twice() {
        let memory = Arc::new(Pattern::default());
        let mut cache = BlockCache::new(memory.clone());
        cache.prefetch([0x9010..0x9020, 0x2010..0x2020, 0x9400..0x9410, 0x2100..0x2101]).unwrap();
        cache.prefetch([0x2000..0x2280, 0x9200..0x9210]).unwrap();
        [0x2000, 0x22ff, 0x9010, 0x9300].into_iter().for_each(|address| check(&mut cache, address));
        assert_eq!(*memory.0.lock().unwrap(), [0x2000..0x2200, 0x9000..0x9500, 0x2200..0x2300]);
    }

    #[test]
    fn a_buffer_is_kept_only_while_it_is_used() {
        let mut cache = BlockCache::new(Arc::new(Pattern::default()));
        let kept = [0x2_0000, 0x1_0000, 0x100].map(|size| {
            cache.prefetch(Some(0x1000..0x1000 + size)).unwrap();
            cache.restart(ReadSize::Page);
            cache.bytes.capacity()
        });
        assert_eq!(kept, [0x2_0000, 0x2_0000, 0]);
    }

    #[test]
    fn what_cannot_be_read_or_does_not_fit_spoils_nothing_else() {
        let end = READABLE.end;
        let scattered = Vec::from_iter((1..2000).map(|index| index * 0x2000..index * 0x2000 + 0x300));
        let unreadable = vec![0x10..0x20, 0x5000..0x5010, end - 8..end + 8, u64::MAX - 8..u64::MAX];
        for ranges in [scattered, unreadable[2..].to_vec(), unreadable] {
            let mut cache = BlockCache::new(Arc::new(Pattern::default()));
            assert_eq!(cache.prefetch(ranges.clone()), None);
            ranges.iter().flat_map(|range| [range.start, range.end]).for_each(|at| check(&mut cache, at));
            assert!(cache.bytes.len() <= CAPACITY);
        }
    }
}
