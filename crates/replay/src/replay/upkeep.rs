//! What records do not do: follow threads without them, and reuse the rows of a capture that runs for days.

use super::lifetimes::AFTERLIFE;
use super::{Change, Replay};
use crate::{Machine, Task};

impl Replay {
    /// For a recorder that gets no records: these are the process's threads now, and with none it has ended.
    ///
    /// Each gets its row, while its name can still be read. `now` is from the capture's start.
    pub fn set_threads(&mut self, now: u64, pid: u32, tids: &[u32], machine: &mut dyn Machine) {
        self.bury_ended(now, machine);
        let Some(process) = self.processes.get_mut(&pid) else { return };
        for &tid in tids {
            process.thread_row(
                Task { pid, tid },
                &mut self.trace,
                &mut self.spare,
                &mut self.changes,
                machine,
            );
        }
        // The first thread's exit is what ends a process that was never seen alive.
        process.threads.entry(pid).or_default();
        let gone = process.threads.iter().filter(|(tid, thread)| thread.end.is_none() && !tids.contains(tid));
        for tid in Vec::from_iter(gone.map(|(&tid, _)| tid)) {
            self.exit(now, Task { pid, tid });
        }
    }

    /// Lets new processes and threads take the rows of those that ended before `horizon`.
    ///
    /// Whoever holds such an id must have dropped it. `horizon` is at least two seconds in the past.
    pub fn release_rows(&mut self, horizon: u64, machine: &mut dyn Machine) {
        self.bury_ended(horizon.saturating_add(AFTERLIFE), machine);
        let is_over = |end: Option<u64>| end.is_some_and(|end| end < horizon);
        let (processes, threads) = (&self.trace.processes, &mut self.trace.threads);
        let ended = processes.iter().filter(|(_, process)| is_over(process.end));
        self.spare.processes.0 = ended.map(|(id, _)| id).collect();

        // A thread has no end of its own if that record was lost, or its process ran another program.
        let orphans = threads
            .iter()
            .filter(|(_, thread)| !is_over(thread.end) && is_over(processes[thread.process].end));
        for id in Vec::from_iter(orphans.map(|(id, _)| id)) {
            threads[id].end = processes[threads[id].process].end;
            self.changes.push(Change::Thread(id));
        }
        self.spare.threads.0 =
            threads.iter().filter(|(_, thread)| is_over(thread.end)).map(|(id, _)| id).collect();
    }
}
