//! The processes and the times that `--process`, `--from` and `--to` pick, for commands that show no stacks.

use std::ops::RangeInclusive;

use perfbridge_analysis::{Error, matching_processes};
use perfbridge_trace::{ProcessId, Trace};

use crate::console::ScopeArgs;

pub(crate) struct Window {
    /// Sorted.
    processes: Option<Vec<ProcessId>>,
    /// Nanoseconds from the capture's start.
    pub(crate) times: RangeInclusive<i64>,
}

impl Window {
    pub(crate) fn new(scope: &ScopeArgs, trace: &Trace) -> Result<Self, Error> {
        if let Some((from, to)) = scope.from.zip(scope.to).filter(|(from, to)| from > to) {
            return Err(Error::BackwardRange { from, to });
        }
        let nanoseconds = |milliseconds: f64| (milliseconds * 1e6).round() as i64;
        Ok(Self {
            processes: scope.process.as_ref().map(|name| matching_processes(trace, name)).transpose()?,
            times: scope.from.map_or(i64::MIN, nanoseconds)..=scope.to.map_or(i64::MAX, nanoseconds),
        })
    }

    pub(crate) fn has_process(&self, process: Option<ProcessId>) -> bool {
        let wanted = self.processes.as_ref();
        wanted.is_none_or(|wanted| process.is_some_and(|process| wanted.binary_search(&process).is_ok()))
    }

    pub(crate) fn has_time(&self, time: u64) -> bool {
        self.times.contains(&time.try_into().unwrap_or(i64::MAX))
    }
}
