//! Samples and markers by thread, for the formats that show time.

use std::collections::BTreeMap;

use perfbridge_trace::{
    Id, Marker, NameKind, NamedStacks, Process, ProcessId, Sample, StackId, Thread, ThreadId, Trace, Unit,
};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::Profile;

/// One thread's samples, in time order.
pub(crate) struct Track<'a> {
    pub(crate) id: ThreadId,
    pub(crate) thread: &'a Thread,
    pub(crate) process: &'a Process,
    pub(crate) samples: Vec<&'a Sample>,
    pub(crate) untimed: bool,
}

/// One track for each thread that has samples.
pub(crate) fn tracks<'a>(Profile { trace, stacks, .. }: Profile<'a>) -> Vec<Track<'a>> {
    let mut by_thread = BTreeMap::<ThreadId, Vec<&Sample>>::new();
    for sample in &stacks.samples {
        by_thread.entry(sample.thread).or_default().push(sample);
    }
    let track = |(id, mut samples): (ThreadId, Vec<&'a Sample>)| {
        let thread = &trace.threads[id];
        let process = &trace.processes[thread.process];
        samples.sort_by_key(|sample| sample.time);
        Track { id, thread, process, samples, untimed: trace.captures[process.capture].untimed }
    };
    by_thread.into_iter().map(track).collect()
}

impl<'a> Track<'a> {
    /// `.NET TP Worker`, or else the process's name.
    pub(crate) fn name(&self) -> &'a str {
        let names = [self.thread.name.as_deref().unwrap_or_default(), &self.process.name];
        names.into_iter().find(|name| !name.is_empty()).unwrap_or("All threads")
    }

    /// Each sample with a start and an end in nanoseconds. No two overlap, and jitter leaves no cracks.
    ///
    /// A weight that is no time takes a millisecond for each unit, or a microsecond for each byte.
    pub(crate) fn spans(&self, unit: Unit) -> impl Iterator<Item = (&'a Sample, u64, u64)> {
        let nanoseconds_each =
            if unit == Unit::Bytes { 1_000 } else { 1_000_000 / unit.scale().unsigned_abs() };
        let mut end: Option<u64> = None;
        self.samples.iter().map(move |&sample| {
            let length = sample.weight.unsigned_abs().saturating_mul(nanoseconds_each);
            let start = match end {
                Some(end) if self.untimed || sample.time <= end.saturating_add(length / 2) => end,
                _ => sample.time,
            };
            (sample, start, *end.insert(start.saturating_add(length)))
        })
    }
}

/// `dotnet`, or `Capture 2: dotnet` in a merged trace.
pub(crate) fn process_title(trace: &Trace, process: &Process) -> String {
    let capture = &trace.captures[process.capture];
    let name = if process.name.is_empty() { &capture.name } else { &process.name };
    if trace.captures.len() > 1 {
        format!("Capture {}: {name}", process.capture.index() + 1)
    } else {
        name.clone()
    }
}

/// Whether a stack's last frame is a capture, process or thread, which these formats show in their own way.
pub(crate) fn is_root(stacks: &NamedStacks, stack: StackId) -> bool {
    let kind = stacks.names[stacks.stacks[stack].frame].kind;
    matches!(kind, NameKind::Capture | NameKind::Process | NameKind::Thread)
}

/// Pids and tids that no two processes or threads share: the real ones, unless they were reused or merged.
pub(crate) struct UniqueIds {
    pids: Vec<u64>,
    tids: Vec<u64>,
}

impl UniqueIds {
    pub(crate) fn new(trace: &Trace) -> Self {
        Self {
            pids: unique(trace.processes.rows().iter().map(|process| process.pid)),
            tids: unique(trace.threads.rows().iter().map(|thread| thread.tid)),
        }
    }

    pub(crate) fn pid(&self, process: ProcessId) -> u64 {
        self.pids[process.index()]
    }

    pub(crate) fn tid(&self, thread: ThreadId) -> u64 {
        self.tids[thread.index()]
    }
}

/// Each reuse adds a round number above any real id. Viewers take 0 for the idle task, so it counts as reused.
fn unique(ids: impl Iterator<Item = Option<u32>>) -> Vec<u64> {
    let mut uses = FxHashMap::from_iter([(0, 1)]);
    let number = |id: Option<u32>| {
        let count = uses.entry(id.unwrap_or(0)).or_insert(0);
        *count += 1;
        u64::from(id.unwrap_or(0)) + (*count - 1) * 10_000_000
    };
    ids.map(number).collect()
}

/// A marker's kind and its fields, as the archive spells them.
pub(crate) fn describe(marker: &Marker) -> (String, Value) {
    let (kind, fields) = match serde_json::to_value(&marker.kind) {
        Ok(Value::Object(variant)) => variant.into_iter().next().unwrap_or_default(),
        Ok(Value::String(kind)) => (kind, Value::Null),
        _ => Default::default(),
    };
    (kind, if fields.is_object() { fields } else { serde_json::json!({ "value": fields }) })
}
