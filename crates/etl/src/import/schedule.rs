//! Divides each thread's life into running, waiting for a CPU and blocked, from context switches.
//!
//! Windows takes the stack of the thread that it switches in, which shows where that thread had stopped.

use perfbridge_trace::{Thread, ThreadId, ViewKind};
use rustc_hash::FxHashMap;

use super::Point;
use crate::kernel::Left;

#[derive(Clone, Copy)]
pub(super) enum Step {
    In(Point),
    Sampled(Point),
    Out(Left),
    Readied,
}

/// A stretch of one thread's time.
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
    /// The leaf that says what the thread did.
    pub(super) state: &'static str,
    /// Where it was, if that is known.
    pub(super) point: Option<Point>,
}

#[derive(Default)]
pub(super) struct Schedule {
    steps: FxHashMap<ThreadId, Vec<(u64, Step)>>,
    /// The times of the first and the last switch. Outside them, nothing is known.
    window: Option<(u64, u64)>,
}

impl Schedule {
    pub(super) fn has_switches(&self) -> bool {
        self.window.is_some()
    }

    pub(super) fn switch_at(&mut self, time: u64) {
        self.window = Some((self.window.map_or(time, |(first, _)| first), time));
    }

    pub(super) fn add(&mut self, thread: ThreadId, time: u64, step: Step) {
        if self.has_switches() {
            self.steps.entry(thread).or_default().push((time, step));
        }
    }

    /// The spans of one thread, which leave no gaps.
    pub(super) fn take_spans(&mut self, id: ThreadId, thread: &Thread) -> Vec<Span> {
        let Some((first, last)) = self.window else { return Vec::new() };
        let steps = self.steps.remove(&id).unwrap_or_default();
        let state = match steps.first() {
            Some((_, Step::Sampled(_) | Step::Out(_))) => ViewKind::CPU_TIME,
            Some((_, Step::In(_))) if thread.start.is_some() => ViewKind::READIED_TIME,
            _ => ViewKind::BLOCKED_TIME,
        };
        let start = thread.start.unwrap_or(0).max(first);
        let mut end = thread.end.unwrap_or(last);
        let mut spans = vec![Span { start, end: u64::MAX, state, point: None }];
        for (time, step) in steps {
            let is_blocked = spans.last().is_some_and(|span| span.state == ViewKind::BLOCKED_TIME);
            let (state, point) = match step {
                Step::In(point) => {
                    let waits = spans.iter_mut().rev().take_while(|span| span.state != ViewKind::CPU_TIME);
                    waits.for_each(|wait| wait.point = Some(point));
                    (ViewKind::CPU_TIME, Some(point))
                }
                Step::Sampled(point) => (ViewKind::CPU_TIME, Some(point)),
                Step::Out(Left::Waiting) => (ViewKind::BLOCKED_TIME, None),
                Step::Out(Left::Ready) => (ViewKind::READIED_TIME, None),
                Step::Out(Left::Terminated) => {
                    end = time;
                    break;
                }
                Step::Readied if is_blocked => (ViewKind::READIED_TIME, None),
                Step::Readied => continue,
            };
            if let Some(previous) = spans.last_mut() {
                previous.end = time;
            }
            spans.push(Span { start: time, end: u64::MAX, state, point });
        }
        spans.retain_mut(|span| {
            span.end = span.end.min(end).min(last);
            span.start < span.end
        });
        spans
    }
}
