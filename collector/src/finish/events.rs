//! Turns the events that were selected into samples, markers and counters.

use std::io;

use perfbridge_clr::{ClrEvent, Host, Recorder, Topic, managed_stack};
use perfbridge_trace::{ProcessId, Sample, StackId, Thread, ThreadId, Trace, Unit, ViewKind};
use rustc_hash::FxHashMap;

use super::batches::Batches;
use super::dynamic::DynamicCode;
use super::streams;
use crate::spool::{Restored, Spool, Stream};

pub(super) fn record(
    spool: &Spool,
    restored: &mut Restored,
    code: &mut DynamicCode,
    batches: &mut Batches,
) -> io::Result<()> {
    let Restored { trace, origin, streams, recordings, .. } = restored;
    for stream in streams.iter() {
        let Some(topics) = recordings.get(&stream.file) else { continue };
        // A view that was asked for exists, though nothing may have happened.
        topics.iter().filter_map(view_of).for_each(|(kind, unit)| _ = trace.view_mut(kind, unit));
        let start = origin.saturating_add_signed(stream.clock_offset);
        let end = start.saturating_add(trace.captures[Trace::only_capture()].duration);
        let mut recorder = Recorder::new(stream.process, start..end, topics);
        let mut host = Process::new(stream, start, trace, code, batches);
        if topics.contains(&Topic::Jit) {
            host.introduce_assemblies(spool, streams, trace, &mut recorder)?;
        }
        streams::read(spool, stream, |event, _| recorder.observe(trace, &mut host, event))?;
        recorder.finish(trace, &mut host);
        host.written?;
    }
    trace.sort_by_time();
    Ok(())
}

/// Says which processes' events are missing or have gaps, and why.
pub(super) fn notes(restored: &Restored) -> Vec<String> {
    let Restored { trace, streams, recordings, unheard, .. } = restored;
    let lost = trace.captures[Trace::only_capture()].quality.lost_events;
    let dropped = (lost > 0).then(|| {
        format!("Runtimes dropped {lost} events, so counts are too low. Select fewer, give the collector more CPU, or give the target more memory.")
    });
    let is_recorded = |process| {
        streams.iter().any(|stream| stream.process == process && recordings.contains_key(&stream.file))
    };
    let lacking = unheard.iter().filter(|&&(process, _)| is_recorded(process)).map(|(process, reason)| {
        let process = &trace.processes[*process];
        format!(
            "Runtime events of {} ({}) are missing or incomplete: {reason}.",
            process.name,
            process.pid.unwrap_or_default()
        )
    });
    dropped.into_iter().chain(lacking.take(super::MAX_NOTES)).collect()
}

fn view_of(topic: &Topic) -> Option<(ViewKind, Unit)> {
    match topic {
        Topic::ThreadSamples => Some((ViewKind::WallClock, Unit::Nanoseconds)),
        Topic::Alloc => Some((ViewKind::Alloc, Unit::Bytes)),
        Topic::Exceptions => Some((ViewKind::Exceptions, Unit::Events)),
        Topic::Contention => Some((ViewKind::Contention, Unit::Nanoseconds)),
        _ => None,
    }
}

/// The process of one stream.
struct Process<'a> {
    id: ProcessId,
    /// The capture's start on the stream's clock.
    start: u64,
    /// By the id that the process itself sees, which several may have had in turn.
    threads: FxHashMap<u64, Vec<ThreadId>>,
    code: &'a mut DynamicCode,
    batches: &'a mut Batches,
    written: io::Result<()>,
}

impl<'a> Process<'a> {
    fn new(
        stream: &Stream,
        start: u64,
        trace: &Trace,
        code: &'a mut DynamicCode,
        batches: &'a mut Batches,
    ) -> Self {
        let is_nested = trace.processes[stream.process].inner_pid.is_some();
        let mut threads = FxHashMap::<_, Vec<_>>::default();
        for (id, thread) in trace.threads.iter().filter(|(_, thread)| thread.process == stream.process) {
            if let Some(own_id) = if is_nested { thread.inner_tid } else { thread.tid } {
                threads.entry(own_id.into()).or_default().push(id);
            }
        }
        Self { id: stream.process, start, threads, code, batches, written: Ok(()) }
    }

    /// Compiled methods are named by their assemblies, which a stream without its own rundown does not list.
    fn introduce_assemblies(
        &mut self,
        spool: &Spool,
        all: &[Stream],
        trace: &mut Trace,
        recorder: &mut Recorder,
    ) -> io::Result<()> {
        let process = self.id;
        for stream in all.iter().filter(|stream| stream.process == process && stream.kind.is_event_pipe()) {
            streams::read(spool, stream, |event, _| {
                if matches!(event.clr(), Some(ClrEvent::ModuleLoad(_) | ClrEvent::ModuleRundown(_))) {
                    recorder.observe(trace, self, event);
                }
            })?;
        }
        Ok(())
    }
}

impl Host for Process<'_> {
    fn thread(&mut self, trace: &mut Trace, id: u64, time: u64) -> ThreadId {
        let time = time.saturating_sub(self.start);
        let rows = self.threads.entry(id).or_default();
        let begun = rows.iter().filter(|&&row| trace.threads[row].start <= Some(time));
        let row = begun.max_by_key(|&&row| trace.threads[row].start).or(rows.first()).copied();
        row.unwrap_or_else(|| {
            // The kernel never sampled it, so only the runtime's id for it is known.
            let id = id.try_into().ok();
            let inner_tid = trace.processes[self.id].inner_pid.and(id);
            let row = trace.threads.push(Thread { inner_tid, ..Thread::new(self.id, id) });
            rows.push(row);
            row
        })
    }

    fn stack(&mut self, trace: &mut Trace, addresses: &[u64], time: u64) -> Option<StackId> {
        managed_stack(trace, addresses, |trace, address| {
            self.code.managed_frame(trace, self.id, address, time)
        })
    }

    fn sample(&mut self, trace: &mut Trace, view: ViewKind, unit: Unit, sample: Sample) {
        let view = trace.views.iter().position(|known| known.kind == view && known.unit == unit);
        if let (Some(view), Ok(())) = (view, &self.written) {
            self.written = self.batches.add(trace, view, sample).map(drop);
        }
    }
}
