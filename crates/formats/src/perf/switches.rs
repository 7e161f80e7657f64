//! Blocked time, from the scheduler's tracepoints.

use memchr::memmem;
use perfbridge_trace::{Sample, Trace, ViewKind};
use rustc_hash::FxHashMap;

use super::header::{first_word, integer};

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

impl Scheduling {
    pub(super) fn parse(event: &[u8], details: &[u8]) -> Option<Self> {
        match event.strip_prefix(b"sched:")? {
            b"sched_switch" => {
                let (previous, next) = details.split_at(memmem::find(details, b" ==> ")?);
                let state =
                    field(previous, "prev_state=").or_else(|| previous.rsplit(|&byte| byte == b' ').next());
                Some(Self::Switch {
                    previous: thread_id(previous, " prev_pid=")?,
                    state: *state?.first()?,
                    next: thread_id(next, " next_pid=")?,
                })
            }
            b"sched_wakeup" => thread_id(details, " pid=").map(Self::Wakeup),
            _ => None,
        }
    }
}

fn field<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    Some(first_word(&text[memmem::rfind(text, key.as_bytes())? + key.len()..]).0)
}

/// From `key=43`, or from the `name:43 [120]` that libtraceevent's plug-in prints instead.
fn thread_id(text: &[u8], key: &str) -> Option<u32> {
    let before_priority = |at: usize| integer(text[..at].rsplit(|&byte| byte == b':').next()?);
    let id = field(text, key)
        .and_then(integer)
        .or_else(|| memmem::find_iter(text, b" [").take(8).find_map(before_priority));
    id?.try_into().ok()
}

struct Wait {
    /// The switch that began it, whose stack it is charged to.
    sample: Sample,
    is_ready: bool,
}

/// Pairs each switch out with whatever shows that the thread runs again.
#[derive(Default)]
pub(super) struct Switches {
    /// By the kernel's id.
    waiting: FxHashMap<u32, Wait>,
    /// The kernel's id for the id in a header.
    kernel_ids: FxHashMap<u32, u32>,
    ended: Vec<Wait>,
}

impl Switches {
    /// The thread with this id in its header runs. A capture of one process lacks most switches into it.
    pub(super) fn running(&mut self, tid: u32, time: u64) {
        if !self.waiting.is_empty()
            && let Some(&id) = self.kernel_ids.get(&tid)
        {
            self.end(id, time);
        }
    }

    /// `sample` is the event's own, with the thread `tid`. The idle task never waits.
    pub(super) fn add(&mut self, scheduling: Scheduling, tid: Option<u32>, sample: Sample, is_idle: bool) {
        match scheduling {
            Scheduling::Switch { previous, state, next } => {
                self.end(previous, sample.time);
                let is_dead = matches!(state, b'X' | b'x' | b'Z');
                if !is_idle && !is_dead && previous != next {
                    self.kernel_ids.extend(tid.map(|tid| (tid, previous)));
                    self.waiting.insert(previous, Wait { sample, is_ready: state == b'R' });
                }
                self.end(next, sample.time);
            }
            Scheduling::Wakeup(id) => {
                if let Some(blocked) =
                    self.waiting.get(&id).filter(|wait| !wait.is_ready).map(|wait| wait.sample)
                {
                    self.end(id, sample.time);
                    self.waiting
                        .insert(id, Wait { sample: Sample { time: sample.time, ..blocked }, is_ready: true });
                }
            }
        }
    }

    fn end(&mut self, id: u32, time: u64) {
        if let Some(mut wait) = self.waiting.remove(&id) {
            wait.sample.weight = time.saturating_sub(wait.sample.time).try_into().unwrap_or(i64::MAX);
            self.ended.push(wait);
        }
    }

    /// Every wait with its leaf. Those still open end with the capture.
    pub(super) fn finish(mut self, trace: &mut Trace, end: u64) -> Vec<Sample> {
        let mut open: Vec<_> = self.waiting.keys().copied().collect();
        open.sort_unstable();
        open.into_iter().for_each(|id| self.end(id, end));
        let leafed = |Wait { sample, is_ready }| {
            let leaf = trace.label(if is_ready { ViewKind::READIED_TIME } else { ViewKind::BLOCKED_TIME });
            Sample { stack: Some(trace.stacks.call(sample.stack, leaf)), cpu: None, ..sample }
        };
        self.ended.into_iter().map(leafed).collect()
    }
}
