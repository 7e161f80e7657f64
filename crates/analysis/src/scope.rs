//! Picks samples by process and time.

use perfbridge_trace::{Sample, StackId, Table, ThreadId, Unit};

use crate::subject::{Side, end};
use crate::{Error, Query, Window};

/// The samples of one stack.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Drawn {
    pub(crate) count: u64,
    /// The sum of their weights, without signs.
    pub(crate) size: u64,
}

/// A scope's samples, summed by stack.
#[derive(Debug)]
pub(crate) struct Census {
    stacks: Table<StackId, Drawn>,
    frameless: Drawn,
}

impl Census {
    /// `stacks` is the number that the subject has.
    pub(crate) fn new(scope: &Scope<'_>, stacks: usize) -> Self {
        let mut census = Self { stacks: vec![Drawn::default(); stacks].into(), frameless: Drawn::default() };
        scope.samples().for_each(|(_, sample)| {
            let drawn = sample.stack.map_or(&mut census.frameless, |stack| &mut census.stacks[stack]);
            drawn.count += 1;
            drawn.size = drawn.size.saturating_add(sample.weight.unsigned_abs());
        });
        census
    }

    /// Each stack that has samples.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Option<StackId>, Drawn)> {
        let stacks = self.stacks.iter().map(|(stack, &drawn)| (Some(stack), drawn));
        stacks.chain([(None, self.frameless)]).filter(|(_, drawn)| drawn.count > 0)
    }
}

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

    /// Each sample in scope with its index. One that stands for an interval is cut to the time range.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (usize, Sample)> {
        self.side.samples.iter().enumerate().filter_map(|(index, sample)| Some((index, self.cut(sample)?)))
    }

    #[inline]
    fn cut(&self, sample: &Sample) -> Option<Sample> {
        let end = end(sample, self.side.unit);
        if !self.threads[sample.thread] {
            None
        } else if self.from <= sample.time && end <= self.to {
            Some(*sample)
        } else if self.side.unit == Unit::Nanoseconds {
            let time = sample.time.max(self.from);
            let overlap = end.min(self.to).checked_sub(time).filter(|&overlap| overlap > 0)?;
            Some(Sample { time, weight: i64::try_from(overlap).ok()? * sample.weight.signum(), ..*sample })
        } else {
            None
        }
    }
}
