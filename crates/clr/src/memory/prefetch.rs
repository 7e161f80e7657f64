//! Reads what it takes to name many bodies, one step of the way at a time for all of them.
//!
//! Pointers are followed here without a check. That only fills the cache, from which the checked reads then take.

use std::ops::Range;

use super::code_heap::header_slot;
use super::layout::Layout;
use super::method_desc::MethodDesc;
use super::reader::{Offset, Reader};

/// So many bodies fit in the cache together, unless they are scattered.
pub(super) const MAX_BODIES: usize = 256;

/// A header, with its first row of unwind data, is no larger.
const HEADER_SIZE: u64 = 64;

/// Nor is a `MethodDesc` with its slots, or most of a dynamic method's names and signatures.
const METHOD_SIZE: u64 = 64;
const TEXT_SIZE: u64 = 24;

/// Most chunks begin no further before their `MethodDesc`.
const CHUNK_REACH: u64 = 1024;
const PAGE_SIZE: u64 = 4096;

/// It also reads `code_size` bytes from each start. It gives up at a step that fails, lest the next make single reads.
pub(super) fn bodies(reader: &mut Reader, layout: &Layout, starts: &[u64], code_size: u64) -> Option<()> {
    let pointers = |reader: &mut Reader, places: &[u64], slot: &dyn Fn(u64) -> u64| {
        let pointers = places.iter().filter_map(|&place| reader.pointer(slot(place)).ok());
        // Small values are kinds of stub, or freed memory.
        let mut found = Vec::with_capacity(places.len());
        found.extend(pointers.filter(|&pointer| pointer >= PAGE_SIZE));
        found
    };
    reader.cache.make_room();
    reader.cache.prefetch(starts.iter().map(|&start| header_slot(start)..start.plus(code_size)))?;

    let headers = pointers(reader, starts, &header_slot);
    reader.cache.prefetch(headers.iter().map(|&header| around(header, 0, HEADER_SIZE)))?;

    let mut methods = pointers(reader, &headers, &|header| header.plus(layout.header.method));
    reader.cache.prefetch(methods.iter().map(|&method| around(method, CHUNK_REACH, METHOD_SIZE)))?;

    let chunks = methods.iter().filter_map(|&method| Some(MethodDesc::chunk(reader, layout, method).ok()?.0));
    let chunks = Vec::from_iter(chunks);
    methods.retain(|&method| MethodDesc::is_dynamic(reader, layout, method));
    let [names, signatures] = [layout.method.dynamic_name, layout.method.signature]
        .map(|offset| pointers(reader, &methods, &|method| method.plus(offset)));
    reader.cache.prefetch([chunks, names, signatures].iter().flatten().map(|&at| around(at, 0, TEXT_SIZE)))
}

/// The sizes are guesses, and to read a page that the target has never used would make it resident. So it keeps to one.
fn around(address: u64, before: u64, after: u64) -> Range<u64> {
    let within = address % PAGE_SIZE;
    address - before.min(within)..address.plus(after.min(PAGE_SIZE - within))
}
