//! Cuts a capture down to its last seconds, which then count from zero.

use perfbridge_trace::{Id, ProcessId, Quality, Table, ThreadId, Trace, ViewKind};

use super::{Restored, Spooled};

/// What became of the spool's times and rows. The default keeps everything.
#[derive(Default)]
pub(crate) struct Window {
    start: u64,
    /// The new id of each thread that lived in it.
    threads: Option<Vec<Option<ThreadId>>>,
}

impl Window {
    /// As much of `sample` as lies in it.
    pub(super) fn admit(&self, sample: Spooled, trace: &Trace) -> Option<Spooled> {
        let thread = match &self.threads {
            Some(threads) => (*threads.get(sample.thread.index())?)?,
            None => trace.threads.get(sample.thread).map(|_| sample.thread)?,
        };
        let is_interval = trace.views.get(usize::from(sample.view))?.kind == ViewKind::ThreadTime;
        let too_early = self.start.saturating_sub(sample.time);
        (too_early == 0 || is_interval && too_early < sample.weight).then(|| Spooled {
            time: sample.time.saturating_sub(self.start),
            weight: sample.weight - too_early,
            thread,
            stack_time: sample.stack_time.map(|time| time.saturating_sub(self.start)),
            ..sample
        })
    }
}

impl Restored {
    /// Drops what came before `start`, at which time the counts of shortcomings stood at `earlier`.
    pub(super) fn cut(&mut self, start: u64, earlier: Quality) {
        let trace = &mut self.trace;
        let capture = &mut trace.captures[Trace::only_capture()];
        let (kept, whole) = ((capture.duration - start) as f64 / 1e9, capture.duration as f64 / 1e9);
        capture.notes.push(format!("These are the last {kept:.1} s of {whole:.1} s."));
        capture.duration -= start;
        capture.started_at = capture.started_at.map(|time| time.saturating_add_unsigned(start));
        capture.quality = since(capture.quality, earlier);
        self.origin = self.origin.saturating_add(start);

        let shift = |begin: &mut Option<u64>, end: &mut Option<u64>| {
            let has_lived = end.is_none_or(|end| end >= start);
            [*begin, *end] = [*begin, *end].map(|time| time?.checked_sub(start));
            has_lived
        };
        let processes = retain(&mut trace.processes, |process| shift(&mut process.start, &mut process.end));
        let renumber =
            |id: &mut ProcessId| processes.get(id.index()).copied().flatten().map(|new| *id = new).is_some();
        let threads = retain(&mut trace.threads, |thread| {
            renumber(&mut thread.process) && shift(&mut thread.start, &mut thread.end)
        });
        self.streams.retain_mut(|stream| renumber(&mut stream.process));
        self.assemblies.retain_mut(|(process, _)| renumber(process));
        self.unheard.retain_mut(|(process, _)| renumber(process));
        // Only a trigger has a marker yet, and it is kept however late it was heard of.
        trace.markers.retain_mut(|marker| {
            marker.time = marker.time.saturating_sub(start);
            marker.process.as_mut().is_none_or(renumber)
        });
        trace.counters.retain_mut(|counter| {
            counter.points.retain_mut(|(time, _)| time.checked_sub(start).map(|new| *time = new).is_some());
            !counter.points.is_empty() && renumber(&mut counter.process)
        });
        self.window = Window { start, threads: Some(threads) };
    }
}

/// Returns the new id of each row.
fn retain<I: Id, T: Clone>(table: &mut Table<I, T>, mut keep: impl FnMut(&mut T) -> bool) -> Vec<Option<I>> {
    let old = std::mem::take(table);
    old.rows().iter().cloned().map(|mut row| keep(&mut row).then(|| table.push(row))).collect()
}

fn since(now: Quality, then: Quality) -> Quality {
    Quality {
        lost_samples: now.lost_samples.saturating_sub(then.lost_samples),
        lost_events: now.lost_events.saturating_sub(then.lost_events),
        throttled: now.throttled.saturating_sub(then.throttled),
        foreign_samples: now.foreign_samples.saturating_sub(then.foreign_samples),
        degraded_samples: now.degraded_samples.saturating_sub(then.degraded_samples),
        truncated_stacks: now.truncated_stacks.saturating_sub(then.truncated_stacks),
    }
}
