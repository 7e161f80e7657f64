//! Blocked time, from the scheduler's tracepoints.

use perfbridge_trace::{Sample, Trace, ViewKind};
use rustc_hash::FxHashMap;

/// What a `sched:` event says. Its ids are the kernel's own, whatever namespace perf ran in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheduling {
    /// `state` is the first letter of the state that `previous` is left in.
    Switch {
        previous: u32,
        state: u8,
        next: u32,
    },
    Wakeup(u32),
}

struct Wait {
    /// The switch that began it, whose stack it is charged to.
    sample: Sample,
    is_ready: bool,
    /// The first and the last time at which the thread has been seen since, though nothing switched it in.
    seen: Option<(u64, u64)>,
    /// The CPU time that it was sampled with then.
    ran: u64,
}

/// Pairs each switch out with whatever shows that the thread runs again.
///
/// A capture of one process lacks most switches into it. There a wait is the time from one switch out to the next,
/// less the CPU time sampled between them, so that the two add up to the thread's wall time.
#[derive(Default)]
pub(super) struct Switches {
    /// By the kernel's id.
    waiting: FxHashMap<u32, Wait>,
    /// The kernel's id for the id in a header.
    kernel_ids: FxHashMap<u32, u32>,
    ended: Vec<Wait>,
}

impl Switches {
    /// The thread with this id in its header runs. A sample of a clock says for how long it has.
    pub(super) fn running(&mut self, tid: u32, time: u64, cpu_time: Option<u64>) {
        if !self.waiting.is_empty()
            && let Some(wait) = self.kernel_ids.get(&tid).and_then(|id| self.waiting.get_mut(id))
        {
            wait.seen = Some((wait.seen.map_or(time, |(first, _)| first), time));
            wait.ran = wait.ran.saturating_add(cpu_time.unwrap_or(0));
        }
    }

    /// `sample` is the event's own, with the thread `tid`.
    pub(super) fn add(&mut self, scheduling: Scheduling, tid: Option<u32>, sample: Sample) {
        self.add_ownerless(scheduling, sample.time);
        if let Scheduling::Switch { previous, state, next } = scheduling
            && !matches!(state, b'X' | b'x' | b'Z')
            && previous != next
        {
            self.kernel_ids.extend(tid.map(|tid| (tid, previous)));
            self.begin(previous, sample, state == b'R');
        }
    }

    /// An event of a thread whose own waits are of no interest, as the idle task's are not.
    pub(super) fn add_ownerless(&mut self, scheduling: Scheduling, time: u64) {
        match scheduling {
            Scheduling::Switch { previous, next, .. } => {
                [previous, next].into_iter().for_each(|id| self.end(id, time))
            }
            Scheduling::Wakeup(id) => {
                if let Some(&Wait { sample, is_ready: false, seen: None, .. }) = self.waiting.get(&id) {
                    self.end(id, time);
                    self.begin(id, Sample { time, ..sample }, true);
                }
            }
        }
    }

    fn begin(&mut self, id: u32, sample: Sample, is_ready: bool) {
        self.waiting.insert(id, Wait { sample, is_ready, seen: None, ran: 0 });
    }

    fn end(&mut self, id: u32, time: u64) {
        if let Some(mut wait) = self.waiting.remove(&id) {
            let end = match wait.seen {
                Some((first, _)) if wait.ran == 0 => first,
                _ => time.saturating_sub(wait.ran),
            };
            wait.sample.weight = end.saturating_sub(wait.sample.time).try_into().unwrap_or(i64::MAX);
            self.ended.push(wait);
        }
    }

    /// Every wait with its leaf. Those of threads that were not seen again end with the capture.
    pub(super) fn finish(mut self, trace: &mut Trace, end: u64) -> Vec<Sample> {
        let last_seen = |(&id, wait): (&u32, &Wait)| (id, wait.seen.map_or(end, |(_, last)| last));
        let mut open: Vec<_> = self.waiting.iter().map(last_seen).collect();
        open.sort_unstable();
        open.into_iter().for_each(|(id, time)| self.end(id, time));
        let leafed = |Wait { sample, is_ready, .. }| {
            let leaf = trace.label(if is_ready { ViewKind::READIED_TIME } else { ViewKind::BLOCKED_TIME });
            Sample { stack: Some(trace.stacks.call(sample.stack, leaf)), cpu: None, ..sample }
        };
        self.ended.into_iter().map(leafed).collect()
    }
}
