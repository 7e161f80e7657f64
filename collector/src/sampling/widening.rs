//! Follows processes that switch very often through events on each CPU, rather than on each thread.
//!
//! The kernel stops and restarts a thread's own events at every switch, and reprograms a hardware timer for the
//! CPU clock. That costs several times what the switch's records do. A CPU's events are left running, but they
//! report every process, so the records of the others are dropped here.

use perfbridge_replay::{Record, RecordKind};
use rustc_hash::FxHashSet;

use super::opening::Opening;
use super::{Sampler, Scope};
use crate::clock::Clock;

/// Switches a second, past which the target gains more than the others lose.
pub(super) const THRESHOLD: u64 = 25_000;

pub(super) const NOTE: &str = "The target switched so often that the collector moved its events from threads to \
                               CPUs, which costs it less. Records of other processes were dropped.";

pub(super) struct Widened {
    /// The threads' events count before this time and the CPUs' from it on, so nothing is missed or doubled.
    since: u64,
    pids: FxHashSet<u32>,
}

impl Widened {
    pub(super) fn is_in_charge(&self, record: &Record) -> bool {
        record.time >= self.since
    }

    /// Whether `record` is about the target or a process that it started.
    pub(super) fn admits(&mut self, record: &Record) -> bool {
        match record.kind {
            RecordKind::Fork { parent, child } if self.pids.contains(&parent.pid) => {
                self.pids.insert(child.pid);
                true
            }
            RecordKind::Fork { child, .. } => {
                // The pid may have been one of the target's.
                self.pids.remove(&child.pid);
                false
            }
            RecordKind::Exit(task) => self.pids.contains(&task.pid),
            RecordKind::Throttled => true,
            _ => self.pids.contains(&record.task.pid),
        }
    }
}

impl Sampler {
    /// Says whether the kernel allowed it. `pids` are the target's processes.
    pub(super) fn widen(&mut self, pids: &[u32]) -> bool {
        let old = std::mem::take(&mut self.events);
        self.widened = Some(Widened { since: u64::MAX, pids: pids.iter().copied().collect() });
        if self.open_for(Opening::All, &Scope::Everything).and_then(|()| self.enable()).is_err() {
            self.switch_stacks.iter_mut().for_each(|stacks| stacks.events.clear());
            (self.events, self.widened) = (old, None);
            return false;
        }
        self.widened.iter_mut().for_each(|widened| widened.since = Clock::new().now());
        self.close(old);
        true
    }
}
