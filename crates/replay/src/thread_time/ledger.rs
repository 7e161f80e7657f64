//! Charges one thread's time to stacks, when only some stretches have one.
//!
//! A stretch without a stack goes to the latest one of about its length that had one. Were lengths ignored, a
//! thousand short waits for a lock would be sampled often, and take the blame for the one long read between them.

use perfbridge_trace::ThreadId;

use super::Span;
use crate::RawFrame;

/// A stack stands for later stretches, and time waits for a stack, no longer than this.
const MEMORY: u64 = 5_000_000_000;

/// After this long and this many stretches, a thread has moved on from a stack. A rare kind of wait would
/// otherwise go on being charged to wherever it was last seen, such as start-up.
const MOVED_ON: (u64, u64) = (250_000_000, 5_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    Blocked,
    Readied,
}

/// Stretches that may stand for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class(State, u32);

impl Class {
    pub(super) const RUNNING: Self = Self(State::Running, 0);

    /// Waits for a CPU of a quarter of a millisecond or more. Other threads decide how long they last, and they
    /// begin wherever this one runs, so its CPU samples stand for them.
    pub(super) const DISPLACED: Self = Self(State::Readied, 3);

    /// Waits of up to 16 µs are one class, and each next one reaches four times as far.
    pub(super) fn of_wait(state: State, length: u64) -> Self {
        let size = (length >> 12).checked_ilog(4).unwrap_or(0);
        Self(state, if state == State::Readied { size.min(Self::DISPLACED.1) } else { size })
    }

    /// Blocked for under 17 ms, and so over before its record has been read.
    pub(super) fn is_brief_block(self) -> bool {
        self.0 == State::Blocked && self.1 < 6
    }
}

pub(super) struct Output {
    /// By [`State`].
    leaves: [RawFrame; 3],
    pub(super) spans: Vec<Span>,
}

impl Output {
    pub(super) fn new(leaves: [RawFrame; 3]) -> Self {
        Self { leaves, spans: Vec::new() }
    }

    pub(super) fn add(
        &mut self,
        thread: ThreadId,
        state: State,
        (time, length): (u64, u64),
        (stack, stack_time): (&[RawFrame], u64),
    ) {
        if length > 0 {
            let frames = [stack, &[self.leaves[state as usize]]].concat();
            self.spans.push(Span { thread, time, length, frames, stack_time });
        }
    }
}

struct Account {
    class: Class,
    stack: Option<Vec<RawFrame>>,
    /// It was taken while every wait had a stack, so it stands for no other.
    is_exact: bool,
    /// When it got its stack, or was opened without one.
    since: u64,
    /// The ledger's count of stretches then.
    stretches: u64,
    /// The time that is not yet in a span, and when that began.
    owed: u64,
    owed_from: u64,
}

impl Account {
    fn new(class: Class, time: u64, stretches: u64) -> Self {
        Self { class, stack: None, is_exact: false, since: time, stretches, owed: 0, owed_from: time }
    }

    fn has_moved_on(&self, now: u64, stretches: u64) -> bool {
        let is_old = now.saturating_sub(self.since) > MOVED_ON.0 && stretches - self.stretches > MOVED_ON.1;
        is_old && self.stack.is_some()
    }

    fn settle(&mut self, thread: ThreadId, output: &mut Output) {
        let stack = self.stack.as_deref().unwrap_or_default();
        output.add(
            thread,
            self.class.0,
            (self.owed_from, std::mem::take(&mut self.owed)),
            (stack, self.since),
        );
    }
}

pub(super) struct Ledger {
    pub(super) thread: ThreadId,
    accounts: Vec<Account>,
    stretches: u64,
    last_wait_had_stack: bool,
}

impl Ledger {
    pub(super) fn new(thread: ThreadId) -> Self {
        Self { thread, accounts: Vec::new(), stretches: 0, last_wait_had_stack: false }
    }

    pub(super) fn charge(&mut self, class: Class, time: u64, length: u64) {
        self.stretches += 1;
        let account = self.account(class, time);
        if account.owed == 0 {
            account.owed_from = time;
        }
        account.owed += length;
    }

    /// Charges a wait that began at a switch, which had `stack` if it was sampled.
    pub(super) fn charge_wait(
        &mut self,
        class: Class,
        (time, length): (u64, u64),
        stack: Option<Vec<RawFrame>>,
        output: &mut Output,
    ) {
        let stretches = self.stretches;
        let is_exact = std::mem::replace(&mut self.last_wait_had_stack, stack.is_some());
        if let Some(stack) = stack {
            self.restack(class, time, stack, output);
            self.account(class, time).is_exact = is_exact;
        } else {
            let account = self.account(class, time);
            if account.is_exact || account.has_moved_on(time, stretches) {
                self.reopen(class, time, output);
            }
        }
        self.charge(class, time, length);
    }

    /// `stack` takes what is charged from now on, and what had no stack so far.
    pub(super) fn restack(&mut self, class: Class, time: u64, stack: Vec<RawFrame>, output: &mut Output) {
        let Self { thread, stretches, .. } = *self;
        let account = self.account(class, time);
        if account.stack.is_some() {
            account.settle(thread, output);
        }
        *account = Account { stack: Some(stack), is_exact: false, since: time, stretches, ..*account };
    }

    /// `stack` takes what had no stack so far, and nothing else.
    pub(super) fn explain(&mut self, class: Class, time: u64, stack: Vec<RawFrame>, output: &mut Output) {
        if self.account(class, time).stack.is_none() {
            self.restack(class, time, stack, output);
            self.reopen(class, time, output);
        }
    }

    /// Hands on what the class is owed, and starts it again without a stack.
    fn reopen(&mut self, class: Class, time: u64, output: &mut Output) {
        let Self { thread, stretches, .. } = *self;
        let account = self.account(class, time);
        account.settle(thread, output);
        *account = Account::new(class, time, stretches);
    }

    /// The blocked time that is waiting for a stack.
    pub(super) fn blocked_without_stack(&self) -> u64 {
        let lacks_stack = |account: &&Account| account.class.0 == State::Blocked && account.stack.is_none();
        self.accounts.iter().filter(lacks_stack).map(|account| account.owed).sum()
    }

    /// Hands on the time that has a stack, and that which has waited too long for one by `now`.
    pub(super) fn settle(&mut self, now: u64, output: &mut Output) {
        self.accounts.retain_mut(|account| {
            let is_fresh =
                now.saturating_sub(account.since) < MEMORY && !account.has_moved_on(now, self.stretches);
            if account.stack.is_some() || !is_fresh {
                account.settle(self.thread, output);
            }
            is_fresh
        });
    }

    fn account(&mut self, class: Class, time: u64) -> &mut Account {
        let place = self.accounts.iter().position(|account| account.class == class).unwrap_or_else(|| {
            self.accounts.push(Account::new(class, time, self.stretches));
            self.accounts.len() - 1
        });
        &mut self.accounts[place]
    }
}
