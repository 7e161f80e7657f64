//! Follows processes through events on each CPU, once events on each thread turn out to be a [`Strain`].
//!
//! A CPU's events are left running at a switch, and outlive every thread. But they report every process, so the
//! others bear their cost too, and the records of those are dropped here.

use perfbridge_replay::{Record, RecordKind};
use rustc_hash::FxHashSet;

use super::opening::Opening;
use super::strain::Strain;
use super::{Sampler, Scope};
use crate::clock::Clock;
use crate::machine::proc;

/// For thread time, the others would also pay for a record of each switch. So it takes this many a second.
const THREAD_TIME_STORM: u64 = 25_000;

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
    /// Whether there are events, and they belong to threads rather than CPUs.
    pub(crate) fn is_on_threads(&self) -> bool {
        !self.events.is_empty() && (self.gauge.is_some() || self.strain.is_some() && self.widened.is_none())
    }

    /// Moves to events on each CPU if those on threads are a strain. It is tried once, and never undone.
    pub(super) fn widen_if_strained(&mut self, scope: impl FnOnce() -> Scope) {
        let Some(gauge) = &mut self.gauge else { return };
        let has_costly_switches = match &self.switch_stacks {
            Some(stacks) => stacks.pace.rate >= THREAD_TIME_STORM,
            None => gauge.has_costly_switches(proc::runs),
        };
        let short_lives = gauge.has_short_lives().then_some(Strain::ShortLives);
        self.strain = short_lives.or(has_costly_switches.then_some(Strain::Switches));
        if self.strain.is_some() {
            self.gauge = None;
            if let Scope::Processes(pids) = scope() {
                self.widen(pids);
            }
        }
    }

    fn widen(&mut self, pids: Vec<u32>) {
        let old = self.take_events();
        self.widened = Some(Widened { since: u64::MAX, pids: pids.into_iter().collect() });
        if self.open_for(Opening::All, &Scope::Everything).is_err() {
            self.widened = None;
            return self.restore_events(old);
        }
        drop(old.switch_stacks);
        // Events that could be opened can be started.
        let _ = self.enable();
        self.widened.iter_mut().for_each(|widened| widened.since = Clock::new().now());
        self.close(old.samples);
    }

    pub(super) fn widening_note(&self) -> Option<String> {
        let (cause, harm) = match self.strain? {
            Strain::Switches => ("switched threads so often", "their timers slowed it"),
            Strain::ShortLives => ("started and ended so many threads", "their CPU time is too low"),
        };
        Some(match self.widened {
            Some(_) => format!(
                "The target {cause} that the collector moved its events from threads to CPUs. Records of other \
                 processes were dropped."
            ),
            None => {
                format!(
                    "The target {cause} that {harm}. The collector would time CPUs instead, but that takes root and a descriptor for each."
                )
            }
        })
    }
}
