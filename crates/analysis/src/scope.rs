//! Picks samples by process and time.

use perfbridge_trace::{Process, ProcessId, Sample, StackId, Table, ThreadId, Trace, Unit};

use crate::frame_name::application;
use crate::subject::{Side, end};
use crate::{Error, Query};

/// The processes that `wanted` stands for, of which there is at least one.
///
/// It is an id, a program's name or the name of the assembly that `dotnet` runs, in either letter case; or
/// several of those, separated by commas.
pub fn matching_processes(trace: &Trace, wanted: &str) -> Result<Vec<ProcessId>, Error> {
    let matches =
        |process| std::iter::once(wanted).chain(wanted.split(',')).any(|one| is(process, one.trim()));
    let found: Vec<_> =
        trace.processes.iter().filter(|(_, process)| matches(process)).map(|(id, _)| id).collect();
    if found.is_empty() {
        return Err(Error::NoSuchProcess { wanted: wanted.into(), available: busiest(trace) });
    }
    Ok(found)
}

fn is(process: &Process, wanted: &str) -> bool {
    let plain = |name: &str| {
        let name = name.to_lowercase();
        name.strip_suffix(".exe").or(name.strip_suffix(".dll")).unwrap_or(&name).to_owned()
    };
    let names = [process.name.as_str(), application(&process.name, &process.arguments)];
    process.pid.is_some_and(|pid| wanted.parse() == Ok(pid))
        || (!wanted.is_empty() && names.map(plain).contains(&plain(wanted)))
}

fn busiest(trace: &Trace) -> Vec<String> {
    const LISTED: usize = 8;
    let mut samples: Table<ProcessId, usize> = vec![0; trace.processes.len()].into();
    for sample in trace.default_view().iter().flat_map(|view| &view.samples) {
        samples[trace.threads[sample.thread].process] += 1;
    }
    let mut processes: Vec<_> = trace.processes.iter().collect();
    processes.sort_by_key(|&(id, _)| std::cmp::Reverse(samples[id]));
    let label = |process: &Process| match process.pid {
        Some(pid) => format!("{} ({pid})", process.name),
        None if process.name.is_empty() => "one without a name or an id".into(),
        None => process.name.clone(),
    };
    processes.into_iter().take(LISTED).map(|(_, process)| label(process)).collect()
}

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
        if let Some((from, to)) = query.from.zip(query.to).filter(|(from, to)| from > to) {
            return Err(Error::BackwardRange { from, to });
        }
        if side.duration.is_none() && query.from.or(query.to).is_some() {
            return Err(Error::Untimed);
        }
        let processes =
            query.process.as_ref().map(|name| matching_processes(side.trace, name)).transpose()?;
        let is_wanted = |process| processes.as_ref().is_none_or(|ids| ids.binary_search(process).is_ok());
        let nanoseconds = |milliseconds: f64| (milliseconds * 1e6).round() as u64;
        Ok(Self {
            side,
            threads: side.trace.threads.rows().iter().map(|thread| is_wanted(&thread.process)).collect(),
            from: query.from.map_or(0, nanoseconds),
            to: query.to.map_or(u64::MAX, nanoseconds),
        })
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
