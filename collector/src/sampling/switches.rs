//! The events that take a thread's stack as it leaves its CPU.
//!
//! They have rings of their own, so a storm of switches never crowds out the records that the totals rest on.

use nix::errno::Errno;

use super::attributes::{self, Abilities};
use super::opening::Opening;
use super::pace::{Allowance, Pace};
use super::{Plan, Sampler, Scope};
use crate::sys::{Attributes, PerfEvent};

/// The event id that the drain gives their samples. The kernel's own start at one.
pub(super) const EVENT: u64 = 0;

pub(super) struct SwitchStacks {
    /// By CPU, as the sampler's own.
    ring_owners: Vec<PerfEvent>,
    pub(super) events: Vec<PerfEvent>,
    pub(super) pace: Pace,
    longest_period: u64,
}

/// As many as the CPUs' samples would be, up to four CPUs' worth.
pub(super) fn allowance(plan: Plan, cpu_count: usize) -> Allowance {
    Allowance::new(plan.frequency() * cpu_count.clamp(2, 4) as u64)
}

impl SwitchStacks {
    pub(super) fn new(ring_owners: Vec<PerfEvent>, plan: Plan) -> Self {
        let pace = Pace::new(allowance(plan, ring_owners.len()));
        Self { ring_owners, events: Vec::new(), pace, longest_period: 1 }
    }

    pub(super) fn attributes(&self, stack_size: u32, abilities: Abilities) -> Attributes {
        attributes::switch_stacks(self.pace.period, stack_size, abilities)
    }

    /// `place` is that of the event's CPU among all.
    pub(super) fn add(&mut self, event: PerfEvent, place: usize) -> Result<(), Errno> {
        event.write_to(&self.ring_owners[place])?;
        self.events.push(event);
        Ok(())
    }

    pub(super) fn note(&self) -> Option<String> {
        (self.longest_period > 1).then(|| {
            format!(
                "Threads switched so often that stacks were taken for as few as 1 switch in {}. Each thread's \
                 totals are exact; their split among its stacks is an estimate.",
                self.longest_period
            )
        })
    }
}

impl Sampler {
    /// Fits the share of switches that get a stack to their rate. The kernel would not pass a new period on to
    /// the events that threads have inherited, so they are opened anew.
    pub(super) fn pace_switch_stacks(&mut self, now: u64, scope: impl FnOnce() -> Scope) {
        let Some(stacks) = &mut self.switch_stacks else { return };
        let Some(period) = stacks.pace.review(now) else { return };
        (stacks.pace.period, stacks.longest_period) = (period, stacks.longest_period.max(period));
        stacks.events.clear();
        // Threads that are left without have their long waits looked at, and their totals all the same.
        let _ = self.open_for(Opening::SwitchStacks, &scope());
        for event in self.switch_stacks.iter().flat_map(|stacks| &stacks.events) {
            let _ = event.enable();
        }
    }
}
