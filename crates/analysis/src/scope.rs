//! Picks samples by process and time.

use std::ops::Range;

use perfbridge_trace::{Sample, StackId, Table, ThreadId, Unit};

use crate::subject::{Side, end};
use crate::{Error, Query, Window};

/// The part of one side that a query asks for.
#[derive(Debug)]
pub(crate) struct Scope<'a> {
    pub(crate) side: &'a Side<'a>,
    threads: Table<ThreadId, bool>,
    from: u64,
    to: u64,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(side: &'a Side<'a>, query: &Query) -> Result<Self, Error> {
        let window = Window::new(side.trace, query)?;
        if side.duration.is_none() && window.times().is_some() {
            return Err(Error::Untimed);
        }
        let threads = side.trace.threads.rows().iter().map(|thread| window.has_process(thread.process));
        let times = window.times().unwrap_or(0..u64::MAX);
        Ok(Self { side, threads: threads.collect(), from: times.start, to: times.end })
    }

    /// The part of the time range that the capture covers, in nanoseconds.
    pub(crate) fn range(&self) -> Option<(u64, u64)> {
        self.side.duration.map(|duration| (self.from.min(duration), self.to.min(duration)))
    }

    /// Each sample in scope with its index, and with the subject's stack. One that stands for an interval is cut to the time range.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (usize, Sample)> {
        self.samples_among(0..self.side.samples.len())
    }

    /// Those of [`samples`](Self::samples) whose index is one of `indexes`.
    pub(crate) fn samples_among(&self, indexes: Range<usize>) -> impl Iterator<Item = (usize, Sample)> {
        let spelled = self.side.samples[indexes.clone()].iter().zip(&self.side.stacks[indexes.clone()]);
        let spelled = indexes.zip(spelled);
        spelled.filter_map(|(index, (sample, &stack))| Some((index, self.cut(Sample { stack, ..*sample })?)))
    }

    /// Sets the row of each stack that has a sample in scope.
    pub(crate) fn mark_stacks(&self, sampled: &mut Table<StackId, bool>) {
        let mark = |stack| sampled[stack] = true;
        if (self.from, self.to) == (0, u64::MAX) && !self.threads.rows().contains(&false) {
            self.side.stacks.iter().flatten().copied().for_each(mark);
        } else {
            self.samples().filter_map(|(_, sample)| sample.stack).for_each(mark);
        }
    }

    #[inline]
    fn cut(&self, sample: Sample) -> Option<Sample> {
        let end = end(&sample, self.side.unit);
        if !self.threads[sample.thread] {
            None
        } else if self.from <= sample.time && end <= self.to {
            Some(sample)
        } else if self.side.unit == Unit::Nanoseconds {
            let time = sample.time.max(self.from);
            let overlap = end.min(self.to).checked_sub(time).filter(|&overlap| overlap > 0)?;
            Some(Sample { time, weight: i64::try_from(overlap).ok()? * sample.weight.signum(), ..sample })
        } else {
            None
        }
    }
}
