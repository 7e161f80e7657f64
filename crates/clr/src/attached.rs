//! The `.nettrace` streams that a trace carries along.

use std::collections::BTreeMap;
use std::ops::Range;

use perfbridge_trace::{
    Attachment, Capture, Guid, Marker, MarkerKind, ProcessId, Sample, StackId, ThreadId, Trace, Unit,
    ViewKind,
};
use rustc_hash::FxHashMap;

use crate::nettrace::{MAGIC, Parser};
use crate::{Event, EventType, Host, Recorder, Topic};

/// Those of a trace's attachments that are `.nettrace` streams.
pub fn attached_streams(trace: &Trace) -> impl Iterator<Item = &Attachment> {
    trace.attachments.iter().filter(|attachment| attachment.bytes.starts_with(MAGIC))
}

/// The capture's start on the stream's clock.
fn origin(stream: &Attachment) -> i64 {
    stream.clock_origin.unwrap_or_else(|| {
        let mut parser = Parser::default();
        let _ = parser.feed(&stream.bytes[..stream.bytes.len().min(1 << 12)], |_| {});
        parser.header().map_or(0, |header| header.start.cast_signed())
    })
}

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

/// Adds the markers or the counters of `topic` from the streams of each process that has none.
///
/// A stream can hold more than its recorder took from it, as when its events were asked for by provider.
pub fn record_attachments(trace: &mut Trace, topic: Topic) {
    let is_of_topic = |marker: &&Marker| match marker.kind {
        MarkerKind::Gc(_) => topic == Topic::Gc,
        MarkerKind::Jit { .. } => topic == Topic::Jit,
        MarkerKind::Exception { .. } => topic == Topic::Exceptions,
        MarkerKind::Trigger { .. } => false,
    };
    let mut streams = BTreeMap::<ProcessId, Vec<&Attachment>>::new();
    for stream in attached_streams(trace) {
        stream.process.into_iter().for_each(|process| streams.entry(process).or_default().push(stream));
    }
    for process in trace.markers.iter().filter(is_of_topic).filter_map(|marker| marker.process) {
        streams.remove(&process);
    }

    let (mut markers, mut counters) = (Vec::new(), Vec::new());
    for (process, streams) in streams {
        let capture = &trace.captures[trace.processes[process].capture];
        // Sessions that ran side by side have the same events, so only the fullest counts.
        let size = |found: &Trace| found.markers.len() + found.counters.len();
        let Some(found) =
            streams.into_iter().map(|stream| record(stream, process, capture, topic)).max_by_key(size)
        else {
            continue;
        };
        markers.extend(found.markers.into_iter().map(|marker| Marker { thread: None, ..marker }));
        let is_known =
            |name: &str| trace.counters.iter().any(|known| known.process == process && known.name == name);
        counters.extend(found.counters.into_iter().filter(|counter| !is_known(&counter.name)));
    }
    trace.markers.extend(markers);
    trace.counters.extend(counters);
    trace.sort_by_time();
}

/// A trace of which only the markers and the counters mean anything.
fn record(stream: &Attachment, process: ProcessId, capture: &Capture, topic: Topic) -> Trace {
    let mut found = Trace::default();
    let start = origin(stream).try_into().unwrap_or(0);
    let mut recorder = Recorder::new(process, start..u64::saturating_add(start, capture.duration), &[topic]);
    let _ = Parser::read_all(&stream.bytes, |event| recorder.observe(&mut found, &mut WithoutStacks, event));
    recorder.finish(&mut found, &mut WithoutStacks);
    found
}

struct WithoutStacks;

impl Host for WithoutStacks {
    fn thread(&mut self, _: &mut Trace, _: u64, _: u64) -> ThreadId {
        ThreadId::from(0)
    }

    fn stack(&mut self, _: &mut Trace, _: &[u64], _: u64) -> Option<StackId> {
        None
    }

    fn sample(&mut self, _: &mut Trace, _: ViewKind, _: Unit, _: Sample) {}
}
