//! What one thread is doing, and since when.

use std::ops::Range;

use perfbridge_trace::ThreadId;

use super::ledger::{Class, Ledger, Output, State};
use super::{Sighting, Unexplained, Unsampled};
use crate::{RawFrame, Switch, Task};

pub(super) struct Timeline {
    task: Task,
    stretch: Stretch,
    /// The stack of the switch that is about to be reported.
    leaving: Option<Vec<RawFrame>>,
    /// It holds for the stretch that covers its range, which the records have yet to tell.
    sighting: Option<(Range<u64>, Sighting)>,
    ledger: Ledger,
}

/// The time from one switch to the next.
struct Stretch {
    state: State,
    /// Whether a record gave the state. A thread that is not heard from is taken to be blocked.
    is_known: bool,
    /// Whether it began at a switch, which might have been sampled.
    is_sampled: bool,
    began: u64,
    /// Its time up to here has been charged.
    charged: u64,
    stack: Option<Vec<RawFrame>>,
}

impl Stretch {
    fn new(time: u64, state: Option<State>) -> Self {
        let (state, is_known) = (state.unwrap_or(State::Blocked), state.is_some());
        Self { state, is_known, is_sampled: false, began: time, charged: time, stack: None }
    }
}

impl Timeline {
    pub(super) fn new(thread: ThreadId, task: Task, time: u64, state: Option<State>) -> Self {
        let stretch = Stretch::new(time, state);
        Self { task, stretch, leaving: None, sighting: None, ledger: Ledger::new(thread) }
    }

    pub(super) fn switch(&mut self, time: u64, switch: Switch, output: &mut Output) {
        let state = match switch {
            Switch::In => return self.begin(Stretch::new(time, Some(State::Running)), output),
            Switch::Blocked => State::Blocked,
            Switch::Preempted => State::Readied,
        };
        self.was_running();
        let stack = self.leaving.take();
        self.begin(Stretch { is_sampled: true, stack, ..Stretch::new(time, Some(state)) }, output);
    }

    pub(super) fn sampled(&mut self, time: u64, stack: Vec<RawFrame>, output: &mut Output) {
        self.was_running();
        self.begin(Stretch::new(time, Some(State::Running)), output);
        self.ledger.restack(Class::DISPLACED, time, stack.clone(), output);
        self.ledger.restack(Class::RUNNING, time, stack, output);
    }

    pub(super) fn leaving(&mut self, stack: Vec<RawFrame>) {
        self.leaving = Some(stack);
    }

    pub(super) fn sighted(&mut self, during: Range<u64>, sighting: Sighting) {
        self.sighting = Some((during, sighting));
    }

    pub(super) fn add_user_frames(&mut self, user: Vec<RawFrame>) {
        if let Some((_, Sighting::Asleep(frames))) = &mut self.sighting {
            frames.splice(..0, user);
        }
    }

    pub(super) fn unexplained(&self, now: u64) -> Option<Unexplained> {
        let Stretch { state, is_known, began, ref stack, .. } = self.stretch;
        (state == State::Blocked && stack.is_none() && !self.is_looked_at(now)).then(|| Unexplained {
            thread: self.ledger.thread,
            task: self.task,
            age: is_known.then(|| now.saturating_sub(began)),
        })
    }

    pub(super) fn unsampled(&self, now: u64) -> Option<Unsampled> {
        let length = self.ledger.blocked_without_stack();
        (length > 0 && !self.is_looked_at(now)).then_some(Unsampled {
            thread: self.ledger.thread,
            task: self.task,
            length,
        })
    }

    /// The next look would show a thread that was woken, and waits for a CPU, no better.
    fn is_looked_at(&self, now: u64) -> bool {
        self.sighting
            .as_ref()
            .is_some_and(|(during, _)| during.start >= self.stretch.began || during.end > now)
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.stretch.state == State::Blocked
    }

    pub(super) fn lose_track(&mut self, time: u64, output: &mut Output) {
        self.leaving = None;
        self.begin(Stretch::new(time, None), output);
    }

    /// Hands on its time up to `now`, and says whether the thread is still alive.
    pub(super) fn slice(&mut self, now: u64, output: &mut Output) -> bool {
        let is_gone = self.sighting_until(now) == Some(&Sighting::Gone);
        let may_get_stack = self.unexplained(now).is_some()
            || self.sighting.as_ref().is_some_and(|(during, _)| during.end > now);
        if !is_gone && !may_get_stack {
            self.charge(now, false, output);
        }
        self.ledger.settle(if is_gone { u64::MAX } else { now }, output);
        !is_gone
    }

    /// The thread exited at `time`; or, without one, was not there during its last stretch.
    pub(super) fn end(mut self, time: Option<u64>, output: &mut Output) {
        if let Some(time) = time {
            self.was_running();
            self.charge(time, true, output);
        }
        self.ledger.settle(u64::MAX, output);
    }

    /// The capture ended at `time`, and the thread lives on.
    pub(super) fn cut_off(mut self, time: u64, output: &mut Output) {
        if self.sighting_until(time) != Some(&Sighting::Gone) {
            self.charge(time, false, output);
        }
        self.ledger.settle(u64::MAX, output);
    }

    /// A thread that has not been heard from turns out to be on a CPU, so it was there all along.
    fn was_running(&mut self) {
        if !self.stretch.is_known {
            (self.stretch.state, self.stretch.is_known) = (State::Running, true);
        }
    }

    fn begin(&mut self, next: Stretch, output: &mut Output) {
        self.charge(next.began, next.is_known, output);
        self.stretch = next;
    }

    /// The sighting, if the present stretch covers it by lasting until `time`.
    fn sighting_until(&self, time: u64) -> Option<&Sighting> {
        let (during, sighting) = self.sighting.as_ref()?;
        (self.stretch.began <= during.start && during.end <= time).then_some(sighting)
    }

    /// `is_over` says that the stretch ends at `until`. Before then, its class is not known.
    fn charge(&mut self, until: u64, is_over: bool, output: &mut Output) {
        let from = self.stretch.charged;
        let length = until.saturating_sub(from);
        self.stretch.charged += length;
        if self.stretch.state == State::Running {
            return self.ledger.charge(Class::RUNNING, from, length);
        }
        let Stretch { began, is_sampled, .. } = self.stretch;
        let is_whole = is_over && from == began;
        let class = Class::of_wait(self.stretch.state, until.saturating_sub(began));
        if is_whole && is_sampled && class.is_brief_block() && self.stretch.stack.is_none() {
            return self.charge_brief(class, (from, length), output);
        }
        match self.sighting_until(until) {
            Some(Sighting::Asleep(frames)) if self.stretch.stack.is_none() => {
                self.stretch.stack = Some(frames.clone());
            }
            Some(Sighting::Runnable) if !self.stretch.is_known => self.stretch.state = State::Readied,
            _ => {}
        }
        let Stretch { state, ref stack, .. } = self.stretch;
        if !is_sampled || (!is_whole && stack.is_some()) {
            let stack = stack.as_deref().unwrap_or_default();
            return output.add(self.ledger.thread, state, (from, length), (stack, from));
        }
        self.ledger.charge_wait(class, (from, length), stack.clone(), output);
    }

    /// A sighting meets a brief wait by chance, and so is a sample of the time that waits of its length take.
    fn charge_brief(&mut self, class: Class, (from, length): (u64, u64), output: &mut Output) {
        self.ledger.charge_wait(class, (from, length), None, output);
        let stack = match self.sighting_until(from + length) {
            Some(Sighting::Asleep(frames)) => frames.clone(),
            // A woken thread hides its stack. Were this no sample, such time would swell the stacks that show.
            Some(Sighting::Runnable) => Vec::new(),
            Some(Sighting::Gone) | None => return,
        };
        self.ledger.explain(class, from, stack, output);
    }
}
