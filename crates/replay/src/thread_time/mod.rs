//! Divides each thread's life into running, blocked and waiting for a CPU.
//!
//! Switch records give every stretch its exact length. Stacks come from three places: CPU samples, samples taken
//! as a thread leaves its CPU, and [`Sighting`]s of threads that are asleep. A stack may wait for its runtime
//! before it is walked, so the switches queue here until the stacks before them have come.

mod ledger;
mod timeline;

use std::collections::VecDeque;
use std::ops::Range;

use perfbridge_trace::{ThreadId, Trace, ViewKind};
use rustc_hash::FxHashMap;

use self::ledger::{Output, State};
use self::timeline::Timeline;
use crate::{Machine, RawFrame, Record, RecordKind, Replay, Switch, Task, Walked};

/// No sample stands for more than about this, so that a range of time has its share of a long wait.
const SLICE: u64 = 1_000_000_000;

/// After a gap, a thread may sleep somewhere else. Looking at them all is costly, so it is done this rarely.
const RECHECK_INTERVAL: u64 = 5 * SLICE;

/// Some of one thread's time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The thread.
    pub thread: ThreadId,
    /// When it began, in nanoseconds from the capture's start.
    pub time: u64,
    /// In nanoseconds.
    pub length: u64,
    /// Root first. The leaf says what the thread did.
    pub frames: Vec<RawFrame>,
    /// When the thread had this stack, which decides what its JIT addresses mean.
    pub stack_time: u64,
}

/// A wait that has no stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unexplained {
    /// Its thread's row.
    pub thread: ThreadId,
    /// Its thread.
    pub task: Task,
    /// How long it has lasted; `None` if it began unseen.
    pub age: Option<u64>,
}

/// A thread's past waits for which no switch was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsampled {
    /// The thread's row.
    pub thread: ThreadId,
    /// The thread.
    pub task: Task,
    /// How long they lasted in all.
    pub length: u64,
}

/// What a look at a thread showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sighting {
    /// It slept under these kernel frames, root first. [`ThreadTime::add_sleeping`] may add the user's.
    Asleep(Vec<RawFrame>),
    /// It ran, or wanted to.
    Runnable,
    /// It had ended.
    Gone,
}

#[derive(Clone, Copy)]
enum Step {
    /// It was alive, and nothing more is known.
    Met(Task),
    Began(Task, State),
    Switched(Switch),
    Ended,
    /// It was met before its own start.
    Mistaken,
}

/// Turns switch records and stacks into the [`Span`]s of the thread-time view.
pub struct ThreadTime {
    rows: FxHashMap<Task, ThreadId>,
    steps: VecDeque<(u64, ThreadId, Step)>,
    /// When records went missing.
    gaps: VecDeque<u64>,
    timelines: FxHashMap<ThreadId, Timeline>,
    output: Output,
    /// The timelines have come this far.
    now: u64,
    next_slice: u64,
    /// Whether there was a gap since the blocked threads were last found afresh, and when that was.
    doubts_sleepers: bool,
    rechecked: u64,
}

impl ThreadTime {
    /// Adds the view's leaves to `trace`.
    pub fn new(trace: &mut Trace) -> Self {
        let leaves = [ViewKind::CPU_TIME, ViewKind::BLOCKED_TIME, ViewKind::READIED_TIME];
        Self {
            rows: FxHashMap::default(),
            steps: VecDeque::new(),
            gaps: VecDeque::new(),
            timelines: FxHashMap::default(),
            output: Output::new(leaves.map(|leaf| trace.label(leaf).into())),
            now: 0,
            next_slice: SLICE,
            doubts_sleepers: false,
            rechecked: 0,
        }
    }

    /// Follows a thread that was alive at the capture's start, and may never be heard from.
    pub fn meet(&mut self, task: Task, replay: &mut Replay, machine: &mut dyn Machine) {
        self.row(0, task, Step::Met(task), replay, machine);
    }

    /// Applies `record` to `replay`, and notes what it says of its thread.
    pub fn apply(&mut self, record: Record, replay: &mut Replay, machine: &mut dyn Machine) {
        let (time, task) = (replay.since_start(record.time), record.task);
        let mut born = None;
        match record.kind {
            RecordKind::Switch(switch) => {
                if let Some(thread) = self.row(time, task, Step::Met(task), replay, machine) {
                    self.steps.push_back((time, thread, Step::Switched(switch)));
                }
            }
            RecordKind::Sample(_) => _ = self.row(time, task, Step::Met(task), replay, machine),
            RecordKind::Fork { child, .. } => {
                self.forget(time, child, Step::Mistaken);
                born = Some((child, State::Readied));
            }
            RecordKind::Exec(task, _) => {
                self.forget(time, task, Step::Ended);
                born = Some((task, State::Running));
            }
            RecordKind::Exit(task) => self.forget(time, task, Step::Ended),
            RecordKind::Lost(_) => self.add_gap(time),
            _ => {}
        }
        replay.apply(record, machine);
        if let Some((task, state)) = born {
            self.row(time, task, Step::Began(task, state), replay, machine);
        }
    }

    /// Records from just before `time` are missing, so no thread need be doing what it was last seen to do.
    pub fn add_gap(&mut self, time: u64) {
        self.gaps.push_back(time);
    }

    /// The thread's row. A thread that is new starts with `first`.
    fn row(
        &mut self,
        time: u64,
        task: Task,
        first: Step,
        replay: &mut Replay,
        machine: &mut dyn Machine,
    ) -> Option<ThreadId> {
        self.rows.get(&task).copied().or_else(|| {
            let thread = replay.live_thread_row(time, task, machine)?;
            self.rows.insert(task, thread);
            self.steps.push_back((time, thread, first));
            Some(thread)
        })
    }

    fn forget(&mut self, time: u64, task: Task, step: Step) {
        self.steps.extend(self.rows.remove(&task).map(|thread| (time, thread, step)));
    }

    /// A sample of the CPU clock.
    pub fn add_running(&mut self, sample: &Walked) {
        self.advance(sample.time);
        if let Some(timeline) = self.timelines.get_mut(&sample.thread) {
            timeline.sampled(sample.time, sample.frames.clone(), &mut self.output);
        }
    }

    /// A sample taken as its thread left the CPU.
    pub fn add_leaving(&mut self, sample: Walked) {
        self.advance(sample.time);
        if let Some(timeline) = self.timelines.get_mut(&sample.thread) {
            timeline.leaving(sample.frames);
        }
    }

    /// The user-mode half of the thread's latest [`Sighting::Asleep`].
    pub fn add_sleeping(&mut self, sample: Walked) {
        if let Some(timeline) = self.timelines.get_mut(&sample.thread) {
            timeline.add_user_frames(sample.frames);
        }
    }

    /// What the thread did throughout `during`, which lies ahead of the records.
    pub fn add_sighting(&mut self, thread: ThreadId, during: Range<u64>, sighting: Sighting) {
        if let Some(timeline) = self.timelines.get_mut(&thread) {
            timeline.sighted(during, sighting);
        }
    }

    /// The waits that a [`Sighting`] would give a stack.
    pub fn unexplained(&self) -> impl Iterator<Item = Unexplained> {
        self.timelines.values().filter_map(|timeline| timeline.unexplained(self.now))
    }

    /// The waits that would get a stack if a [`Sighting`] met another of their length.
    pub fn unsampled(&self) -> impl Iterator<Item = Unsampled> {
        self.timelines.values().filter_map(|timeline| timeline.unsampled(self.now))
    }

    /// Says that every record and every stack from before `time` has been given.
    pub fn advance(&mut self, time: u64) {
        while let Some(gap) = self.gaps.pop_front_if(|&mut gap| gap < time) {
            self.take_steps(gap);
            let awake = self.timelines.values_mut().filter(|timeline| !timeline.is_blocked());
            awake.for_each(|timeline| timeline.lose_track(gap, &mut self.output));
            self.doubts_sleepers = true;
        }
        self.take_steps(time);
        if self.doubts_sleepers && self.now - self.rechecked >= RECHECK_INTERVAL {
            (self.doubts_sleepers, self.rechecked) = (false, self.now);
            let asleep = self.timelines.values_mut().filter(|timeline| timeline.is_blocked());
            asleep.for_each(|timeline| timeline.lose_track(self.now, &mut self.output));
        }
        if self.now >= self.next_slice {
            self.next_slice = (self.now + 1).next_multiple_of(SLICE);
            self.timelines.retain(|_, timeline| timeline.slice(self.now, &mut self.output));
        }
    }

    fn take_steps(&mut self, until: u64) {
        self.now = self.now.max(until);
        while let Some((time, thread, step)) = self.steps.pop_front_if(|step| step.0 < until) {
            match step {
                Step::Met(task) => _ = self.timelines.insert(thread, Timeline::new(thread, task, time, None)),
                Step::Began(task, state) => {
                    self.timelines.insert(thread, Timeline::new(thread, task, time, Some(state)));
                }
                Step::Switched(switch) => {
                    if let Some(timeline) = self.timelines.get_mut(&thread) {
                        timeline.switch(time, switch, &mut self.output);
                    }
                }
                Step::Ended | Step::Mistaken => {
                    if let Some(timeline) = self.timelines.remove(&thread) {
                        timeline.end(matches!(step, Step::Ended).then_some(time), &mut self.output);
                    }
                }
            }
        }
    }

    /// Closes every thread's account at the capture's end.
    pub fn finish(&mut self, end: u64) {
        self.advance(end);
        self.timelines.drain().for_each(|(_, timeline)| timeline.cut_off(end, &mut self.output));
    }

    /// The spans that have become final.
    pub fn take_spans(&mut self) -> Vec<Span> {
        std::mem::take(&mut self.output.spans)
    }
}
