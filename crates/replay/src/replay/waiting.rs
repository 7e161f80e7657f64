//! Holds back samples in JIT code that the runtime has not reported yet.

use super::Replay;
use crate::address_space::AddressSpace;
use crate::{Machine, RawSample, Task, Walked};

/// Which of its methods a runtime has yet to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// It has not listed those that it has.
    All,
    /// Only those that it has just compiled.
    New,
    /// The same, but it will never list the older ones.
    OnlyNew,
}

/// For code that may never be reported, as a stub is not. A runtime flushes its events ten times a second.
const STUB_REPORT_TIMEOUT: u64 = 350_000_000;

/// For a report that is sure to come. A runtime that is starting, or a busy disk, holds it up for seconds.
const METHOD_REPORT_TIMEOUT: u64 = 3_000_000_000;

/// One retry counts for at most this much waiting. Whatever stalled the recorder has stalled the reports too.
const MAX_WAIT_PER_RETRY: u64 = 150_000_000;

/// The most memory that waiting samples may hold.
const MAX_WAITING_BYTES: usize = 6 << 20;

/// Samples leave in the order in which they came, so finished ones queue behind those that wait.
pub(super) struct Queued {
    pub(super) sample: Walked,
    pub(super) task: Task,
    /// What a second walk needs, while the sample waits.
    raw: Option<Box<RawSample>>,
    waited: u64,
}

/// What a walk met in JIT memory, outside the reported methods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unknown {
    Method,
    PerhapsStub,
    /// The code source of a live process is in doubt. The walk knew no method's bounds, so it may have skipped callers.
    Unread,
}

/// What becomes of a walk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Final,
    /// It is to be walked again.
    Wait,
    /// It is final, and later samples need not wait for its unknown code.
    Unreported,
    /// It is final, though a frameless method in it may have hidden its caller.
    Guess,
}

impl Queued {
    pub(super) fn new(sample: Walked, task: Task) -> Self {
        Self { sample, task, raw: None, waited: 0 }
    }

    pub(super) fn judge(&self, unknown: Unknown, space: &AddressSpace, has_room: bool) -> Verdict {
        let is_unlisted = unknown == Unknown::Unread || space.awaited() == Some(Awaited::All);
        let is_report_due = is_unlisted || unknown == Unknown::Method && space.knows_methods();
        let may_wait = self.waited < if is_report_due { METHOD_REPORT_TIMEOUT } else { STUB_REPORT_TIMEOUT };
        match (may_wait, has_room) {
            (true, true) => Verdict::Wait,
            (true, false) if is_report_due => Verdict::Guess,
            (true, false) => Verdict::Final,
            (false, _) if is_unlisted => Verdict::Guess,
            (false, _) => Verdict::Unreported,
        }
    }
}

impl Replay {
    /// The next sample whose walk is final.
    pub fn next_sample(&mut self) -> Option<Walked> {
        self.queue.pop_front_if(|queued| queued.raw.is_none()).map(|queued| queued.sample)
    }

    /// Walks the waiting samples again. Call it ten times a second, once every method reported by `now` has been
    /// added.
    pub fn retry_waiting(&mut self, now: u64, machine: &mut dyn Machine) {
        let now = now.saturating_sub(self.settings.origin);
        self.walk_waiting(machine, |queued| {
            Some(now.saturating_sub(queued.sample.time).min(queued.waited + MAX_WAIT_PER_RETRY))
        });
    }

    /// Makes final the samples of one process, or of all, with what is known now.
    pub fn stop_waiting(&mut self, pid: Option<u32>, machine: &mut dyn Machine) {
        self.walk_waiting(machine, |queued| {
            pid.is_none_or(|pid| pid == queued.task.pid).then_some(METHOD_REPORT_TIMEOUT)
        });
    }

    /// `waited` picks the samples to walk, and says how long each counts as having waited.
    fn walk_waiting(&mut self, machine: &mut dyn Machine, waited: impl Fn(&Queued) -> Option<u64>) {
        if self.waiting_bytes == 0 {
            return;
        }
        let mut queue = std::mem::take(&mut self.queue);
        for queued in &mut queue {
            if let Some(waited) = waited(queued)
                && let Some(raw) = queued.raw.take()
            {
                self.waiting_bytes -= size(&raw);
                queued.waited = waited;
                self.walk(queued, raw, true, machine);
            }
        }
        self.queue = queue;
    }

    pub(super) fn has_room_to_wait(&self) -> bool {
        self.waiting_bytes < MAX_WAITING_BYTES
    }

    pub(super) fn hold_back(&mut self, queued: &mut Queued, raw: Box<RawSample>) {
        self.waiting_bytes += size(&raw);
        queued.raw = Some(raw);
    }
}

fn size(raw: &RawSample) -> usize {
    size_of::<RawSample>() + raw.stack.capacity() + size_of_val(&raw.user_chain[..])
}
