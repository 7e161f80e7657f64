//! Who is alive at the replay's present moment, and when that is.

use perfbridge_trace::{ProcessId, ThreadId};

use super::Replay;
use crate::{Machine, Task};

impl Replay {
    /// The row and the pid of each process that has a row and has not ended.
    pub fn live_rows(&self) -> impl Iterator<Item = (ProcessId, u32)> {
        let live = self.processes.iter().filter(|(_, process)| process.facts.end.is_none());
        live.filter_map(|(&pid, process)| Some((process.row?, pid)))
    }

    /// Whether records have told of the end of all the process's threads.
    pub fn has_ended(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.facts.end.is_some())
    }

    /// A time on the records' clock, counted from the capture's start.
    pub fn since_start(&self, time: u64) -> u64 {
        time.saturating_sub(self.settings.origin)
    }

    /// The time of the oldest sample that [`next_sample`](Self::next_sample) has yet to give.
    pub fn oldest_queued(&self) -> Option<u64> {
        self.queue.front().map(|queued| queued.sample.time)
    }

    /// The thread's row, added if it has none yet; `None` once it has exited.
    pub(crate) fn live_thread_row(
        &mut self,
        now: u64,
        task: Task,
        machine: &mut dyn Machine,
    ) -> Option<ThreadId> {
        let process = task.is_visible().then(|| self.process(now, task.pid, machine))?;
        if process.threads.get(&task.tid).is_some_and(|thread| thread.end.is_some()) {
            return None;
        }
        Some(self.processes.get_mut(&task.pid)?.thread_row(
            task,
            &mut self.trace,
            &mut self.spare,
            &mut self.changes,
            machine,
        ))
    }
}
