//! Puts the records of all buffers of all logs in time order.
//!
//! A buffer is in order within itself, so it is loaded only when its first record is due. That takes no notice
//! of the order in the file, which a circular log does not keep.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::ops::ControlFlow;

use super::Log;
use super::buffer::Buffer;
use super::record::{Clock, Outline, Record};

/// Real captures have a buffer open for each CPU of each session. Past this many bytes, order gives way.
const MAX_OPEN_BYTES: usize = 1 << 30;

/// Ends the records of a buffer whose count of used bytes is generous.
const FILLER: [u8; 4] = [0xff; 4];

/// A buffer in memory. Records of one time come in the order of their files.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Open {
    next_time: u64,
    log: usize,
    offset: u64,
    cpu: u16,
    position: usize,
    records: Vec<u8>,
}

/// Calls `each` until it breaks. Buffers that turn out to be damaged are left out, and noted in their logs.
pub(crate) fn for_each_record(
    logs: &mut [Log<'_>],
    mut each: impl FnMut(&Record<'_>) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut waiting = latest_first(logs);
    let mut open = BinaryHeap::<Reverse<Open>>::new();
    let (mut open_bytes, mut spare, mut scratch) = (0, Vec::new(), Vec::new());
    loop {
        let is_due = |&mut (time, ..): &mut (u64, usize, Buffer)| {
            open.peek().is_none_or(|first| time <= first.0.next_time && open_bytes < MAX_OPEN_BYTES)
        };
        if let Some((next_time, index, buffer)) = waiting.pop_if(is_due) {
            let (log, mut records) = (&mut logs[index], std::mem::take(&mut spare));
            let is_whole = buffer.load(&mut *log.source, &mut records, &mut scratch)?.is_some();
            if is_whole && is_sound(&records, log.clock, log.latest_time()) {
                open_bytes += records.len();
                let Buffer { offset, cpu, .. } = buffer;
                open.push(Reverse(Open { next_time, log: index, offset, cpu, position: 0, records }));
            } else {
                log.damaged.insert(buffer.offset);
            }
            continue;
        }

        let Some(mut top) = open.peek_mut() else { return Ok(()) };
        let first = &mut top.0;
        let clock = logs[first.log].clock;
        let bytes = &first.records[first.position..];
        if let Some(outline) = Outline::read(bytes) {
            if outline.record(bytes, clock, first.cpu).is_some_and(|record| each(&record).is_break()) {
                return Ok(());
            }
            first.position += outline.stride();
        }
        match first.records.get(first.position..).and_then(Outline::read) {
            Some(next) => first.next_time = next.ticks.map_or(first.next_time, |ticks| clock.time(ticks)),
            None => {
                spare = PeekMut::pop(top).0.records;
                open_bytes -= spare.len();
            }
        }
    }
}

/// Each buffer with its first time and its log.
fn latest_first(logs: &[Log<'_>]) -> Vec<(u64, usize, Buffer)> {
    let mut buffers = Vec::new();
    for (index, log) in logs.iter().enumerate() {
        let start = |buffer: &Buffer| buffer.ticks.map_or(0, |ticks| log.clock.time(ticks));
        buffers.extend(log.buffers.iter().map(|buffer| (start(buffer), index, *buffer)));
    }
    buffers.sort_unstable_by_key(|&(time, log, buffer)| Reverse((time, log, buffer.offset)));
    buffers
}

/// Whether the records lead from one to the next up to the end, at times that the capture can have.
fn is_sound(records: &[u8], clock: Clock, latest_time: u64) -> bool {
    let mut position = 0;
    while let Some(rest) =
        records.get(position..).filter(|rest| !rest.is_empty() && !rest.starts_with(&FILLER))
    {
        match Outline::read(rest) {
            Some(outline) if outline.ticks.is_none_or(|ticks| clock.time(ticks) <= latest_time) => {
                position += outline.stride();
            }
            _ => return false,
        }
    }
    position <= records.len().next_multiple_of(8)
}
