//! The events of a trace's attached streams, as one list.

use std::ops::Range;

use perfbridge_trace::{Guid, ProcessId, Trace};
use rustc_hash::FxHashMap;

use crate::attached::{attached_streams, origin};
use crate::nettrace::Parser;
use crate::{Event, EventType};

/// The events of all attached streams, in time order. A damaged stream gives those before the damage.
#[derive(Debug, Default)]
pub struct Timeline {
    entries: Vec<Entry>,
    types: Vec<EventType>,
    payloads: Vec<u8>,
}

#[derive(Debug)]
struct Entry {
    time: i64,
    process: Option<ProcessId>,
    pid: Option<u32>,
    thread: u64,
    activity: Guid,
    kind: usize,
    payload: Range<usize>,
    pointer_size: u8,
}

impl Timeline {
    /// Reads and sorts them.
    pub fn new(trace: &Trace) -> Self {
        let mut timeline = Self::default();
        // The parser keeps each type in one place, until it has another for the same id.
        let mut kinds = FxHashMap::<*const EventType, usize>::default();
        for stream in attached_streams(trace) {
            let origin = origin(stream);
            let _ = Parser::read_all(&stream.bytes, |event| {
                let Self { entries, types, payloads } = &mut timeline;
                let kind = kinds.entry(event.metadata).or_insert(usize::MAX);
                if types.get(*kind) != Some(event.metadata) {
                    *kind = types.len();
                    types.push(event.metadata.clone());
                }
                entries.push(Entry {
                    time: event.time.cast_signed().saturating_sub(origin),
                    process: stream.process,
                    pid: event.process,
                    thread: event.thread,
                    activity: event.activity,
                    kind: *kind,
                    payload: payloads.len()..payloads.len() + event.payload.len(),
                    pointer_size: event.pointer_size,
                });
                payloads.extend_from_slice(event.payload);
            });
        }
        timeline.entries.sort_by_key(|entry| entry.time);
        timeline
    }

    /// Each event without its stack, after its nanoseconds from the capture's start and its stream's process.
    pub fn iter(&self) -> impl Iterator<Item = (i64, Option<ProcessId>, Event<'_>)> {
        self.entries.iter().map(|entry| {
            let event = Event {
                time: entry.time.try_into().unwrap_or(0),
                process: entry.pid,
                thread: entry.thread,
                activity: entry.activity,
                metadata: &self.types[entry.kind],
                payload: &self.payloads[entry.payload.clone()],
                pointer_size: entry.pointer_size,
                stack: &[],
            };
            (entry.time, entry.process, event)
        })
    }
}
