//! The `.nettrace` streams that a trace carries along.

use std::collections::BTreeMap;

use perfbridge_trace::{
    Attachment, Capture, Marker, MarkerKind, ProcessId, Sample, StackId, ThreadId, Trace, Unit, ViewKind,
};
use rustc_hash::FxHashSet;

use crate::nettrace::{MAGIC, Parser};
use crate::{Host, Recorder, Topic};

/// Those of a trace's attachments that are `.nettrace` streams.
pub fn attached_streams(trace: &Trace) -> impl Iterator<Item = &Attachment> {
    trace.attachments.iter().filter(|attachment| attachment.bytes.starts_with(MAGIC))
}

/// The capture's start on the stream's clock.
pub(crate) fn origin(stream: &Attachment) -> i64 {
    stream.clock_origin.unwrap_or_else(|| {
        let mut parser = Parser::default();
        let _ = parser.feed(&stream.bytes[..stream.bytes.len().min(1 << 12)], |_| {});
        parser.header().map_or(0, |header| header.start.cast_signed())
    })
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
        counters.extend(found.counters);
    }
    let known = FxHashSet::from_iter(trace.counters.iter().map(|known| (known.process, known.name.clone())));
    counters.retain(|counter| !known.contains(&(counter.process, counter.name.clone())));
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
