//! A code heap: its nibble map, which marks where each body starts, and the header before each body.

use std::ops::Range;

use super::layout::Layout;
use super::reader::{Offset, Reader, Refusal, Result, check};

/// Each word of the map covers this much code, and each of its eight nibbles, the highest first, an eighth of that.
const BYTES_PER_WORD: u64 = 256;
const BYTES_PER_NIBBLE: u64 = 32;

/// A header pointer up to this value is the kind of a block of stubs.
const LAST_STUB_KIND: u64 = 15;

const MAX_BODY_SIZE: u64 = 64 << 20;
const MAX_FUNCLETS: u32 = 1 << 14;

/// Offsets in a heap have 32 bits.
const MAX_HEAP_SIZE: u64 = 1 << 32;

/// One snapshot lists at most this many words and starts together, which is enough for a million methods.
pub(super) const MAP_BUDGET: u64 = 4 << 20;

/// A range of memory into which the JIT compiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeHeap {
    /// The addresses that it has reserved.
    pub range: Range<u64>,
    /// Its code can be freed, and its addresses reused.
    pub is_collectible: bool,
    node: u64,
    map_base: u64,
    nibble_map: u64,
}

/// One compilation of one method.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body {
    /// Its code, with its exception handlers.
    pub range: Range<u64>,
    /// Where each handler starts, in bytes from the body's start.
    pub funclets: Vec<u32>,
    /// It can be freed.
    pub is_collectible: bool,
    pub(super) header: u64,
    pub(super) method: u64,
}

impl CodeHeap {
    pub(super) fn read(
        reader: &mut Reader,
        layout: &Layout,
        node: u64,
        range: Range<u64>,
        is_collectible: bool,
    ) -> Result<Self> {
        const PAGE_SIZE: u64 = 64 << 10;
        let map_base = reader.pointer(node.plus(layout.heap.map_base))?;
        let is_near = (range.start.saturating_sub(PAGE_SIZE)..range.end).contains(&map_base);
        check(is_near && range.end - map_base <= MAX_HEAP_SIZE, "a heap's map is not for its own code")?;
        let nibble_map = reader.pointer(node.plus(layout.heap.nibble_map))?;
        Ok(Self { range, is_collectible, node, map_base, nibble_map })
    }

    /// The last start of a body or of a block of stubs, at or before `address`.
    pub(super) fn start_before(
        &self,
        reader: &mut Reader,
        layout: &Layout,
        address: u64,
    ) -> Result<Option<u64>> {
        let Some(offset) = address.checked_sub(self.map_base) else { return Ok(None) };
        let reach = if layout.heap.has_offset_words { 2 } else { MAX_BODY_SIZE / BYTES_PER_WORD };
        for index in (0..=offset / BYTES_PER_WORD).rev().take(reach as usize) {
            let word = reader.u32(self.nibble_map.plus(4 * index))?;
            let start = match covering_offset(word, layout) {
                Some(start) => Some(start),
                None => marked_offsets(word, index).take_while(|&start| start <= offset).last(),
            };
            if let Some(start) = start {
                return Ok(Some(self.map_base.plus(start)));
            }
        }
        Ok(None)
    }

    /// Every start from `from` on, in order. Each word and each start is taken off `budget`.
    pub(super) fn starts(
        &self,
        reader: &mut Reader,
        layout: &Layout,
        from: u64,
        budget: &mut u64,
    ) -> Result<Vec<u64>> {
        let used_end = reader.pointer(self.node.plus(layout.heap.used_end))?;
        check(used_end <= self.range.end, "a heap ends outside its range")?;
        let [first, end] = [from, used_end].map(|address| address.saturating_sub(self.map_base));
        let mut starts = Vec::new();
        for index in first / BYTES_PER_WORD..end.div_ceil(BYTES_PER_WORD) {
            let word = reader.u32(self.nibble_map.plus(4 * index))?;
            let listed = starts.len();
            if word != 0 && covering_offset(word, layout).is_none() {
                let offsets = marked_offsets(word, index).filter(|&offset| offset >= first);
                starts.extend(offsets.map(|offset| self.map_base.plus(offset)));
            }
            let left = budget.checked_sub(1 + (starts.len() - listed) as u64);
            *budget = left.ok_or(Refusal::Inconsistent("its heaps hold too much code"))?;
        }
        Ok(starts)
    }

    /// The body that the map says starts at `start`, or `None` for a block of stubs.
    pub(super) fn body(&self, reader: &mut Reader, layout: &Layout, start: u64) -> Result<Option<Body>> {
        let header = reader.pointer(header_slot(start))?;
        // Freed memory is zero, and no kind of stub is.
        check(header != 0, "a body has no header")?;
        if header <= LAST_STUB_KIND {
            return Ok(None);
        }
        let count = reader.u32(header.plus(layout.header.function_count))?;
        check((1..=MAX_FUNCLETS).contains(&count), "a body has no unwind data")?;
        let first = self.function(reader, layout, header, 0)?;
        check(first.start == start, "a body's unwind data is for another")?;
        let (mut funclets, mut end) = (Vec::new(), first.end);
        for index in 1..count {
            let funclet = self.function(reader, layout, header, index)?;
            check(funclet.start >= end, "a body's handlers overlap")?;
            funclets.push((funclet.start - start) as u32);
            end = funclet.end;
        }
        check(end <= self.range.end && end - start <= MAX_BODY_SIZE, "a body ends outside its heap")?;
        let method = reader.pointer(header.plus(layout.header.method))?;
        Ok(Some(Body { range: start..end, funclets, is_collectible: self.is_collectible, header, method }))
    }

    /// A `RUNTIME_FUNCTION` counts from the section's start, which is not always the map's base.
    fn function(&self, reader: &mut Reader, layout: &Layout, header: u64, index: u32) -> Result<Range<u64>> {
        let row_size = if layout.header.functions_have_end { 12 } else { 8 };
        let row = header.plus(layout.header.functions).plus(row_size * u64::from(index));
        let [start, second] =
            [reader.u32(row)?, reader.u32(row.plus(4))?].map(|at| self.range.start.plus(at.into()));
        let end = match layout.header.functions_have_end {
            true => second,
            // The lowest 18 bits of arm64's unwind data count instructions.
            false => start.plus(4 * u64::from(reader.u32(second)? & 0x3_ffff)),
        };
        Some(start..end).filter(|range| !range.is_empty()).ok_or(Refusal::Inconsistent("a body is empty"))
    }
}

/// Where the pointer to its header lies, for the body at `start`.
pub(super) fn header_slot(start: u64) -> u64 {
    start.wrapping_sub(8)
}

/// The offset of the body that covers this whole word, in the encoding of .NET 10.
fn covering_offset(word: u32, layout: &Layout) -> Option<u64> {
    let low = word & 15;
    (layout.heap.has_offset_words && low > 8).then(|| u64::from(word & !15) + 4 * u64::from(low - 9))
}

/// The offsets from the map's base that the word at `index` marks. A nibble n marks the nth four bytes of its 32.
fn marked_offsets(word: u32, index: u64) -> impl Iterator<Item = u64> {
    (0..8).filter_map(move |position| {
        let within = u64::from(word >> (28 - 4 * position) & 15).checked_sub(1)?;
        Some(index * BYTES_PER_WORD + position * BYTES_PER_NIBBLE + 4 * within)
    })
}
