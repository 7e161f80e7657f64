//! How processes and threads begin, change and end.

use perfbridge_trace::{Process, Trace};

use super::{Change, Replay};
use crate::address_space::AddressSpace;
use crate::process::{LiveProcess, LiveThread};
use crate::{Machine, Mapping, Task};

/// Freeing a large process's memory takes a while after its exit record, and is sampled.
pub(super) const EXIT_GRACE: u64 = 2_000_000_000;

/// Under steady losses, a process is compared with the machine no more often than this.
const RECHECK_INTERVAL: u64 = 1_000_000_000;

impl Replay {
    /// Learns a process that is already running, without waiting for a record from it.
    pub fn discover(&mut self, pid: u32, machine: &mut dyn Machine) {
        self.process(0, pid, machine);
    }

    /// For a recorder that gets no records: learns what the process has mapped since it was discovered.
    pub fn refresh(&mut self, pid: u32, machine: &mut dyn Machine) {
        let Some((process, snapshot)) = self.processes.get_mut(&pid).zip(machine.snapshot(pid)) else {
            return;
        };
        for mapping in snapshot.mappings.into_iter().filter(|_| !snapshot.is_other_process) {
            if process.space.mappings.at(mapping.range.start) != Some(&mapping) {
                process.space.map(mapping);
            }
        }
    }

    /// Learns a process afresh that a record from `time` wrongly gave up for dead.
    pub fn rediscover(&mut self, pid: u32, time: u64, machine: &mut dyn Machine) {
        self.forget(pid, machine);
        let now = self.since_start(time);
        self.process(now, pid, machine).facts.start = Some(now);
    }

    /// The process that has `pid`, first compared with the machine if records about it may be missing.
    pub(super) fn process(&mut self, now: u64, pid: u32, machine: &mut dyn Machine) -> &mut LiveProcess {
        let checked = self.processes.get(&pid).and_then(|process| process.checked);
        if checked.is_none_or(|checked| self.last_loss > Some(checked) && now > checked + RECHECK_INTERVAL) {
            self.check(now, pid, machine);
        }
        self.processes
            .entry(pid)
            .or_insert_with(|| LiveProcess::new(facts(pid, ""), AddressSpace::default(), now))
    }

    fn check(&mut self, now: u64, pid: u32, machine: &mut dyn Machine) {
        self.processes.entry(pid).and_modify(|process| process.checked = Some(now));
        let Some(snapshot) = machine.snapshot(pid) else { return };
        if snapshot.is_other_process || !self.processes.contains_key(&pid) {
            let mut facts = facts(pid, &snapshot.name);
            machine.describe_process(pid, &mut facts);
            self.replace(now, LiveProcess::new(facts, AddressSpace::default(), now), pid, machine);
        }
        let process = self.process(now, pid, machine);
        for tid in snapshot.tids {
            process.threads.entry(tid).or_default();
        }
        for mapping in snapshot.mappings {
            self.map(now, pid, mapping, machine);
        }
    }

    pub(super) fn map(&mut self, now: u64, pid: u32, mapping: Mapping, machine: &mut dyn Machine) {
        if self.process(now, pid, machine).space.would_replace(&mapping) {
            self.stop_waiting(Some(pid), machine);
        }
        if mapping.is_dotnet() && !std::mem::replace(&mut self.process(now, pid, machine).loaded_dotnet, true)
        {
            self.changes.push(Change::LoadedDotnet(pid));
        }
        let process = self.process(now, pid, machine);
        if mapping.is_generated()
            && !std::mem::replace(&mut process.mapped_generated_code, true)
            && !process.loaded_dotnet
        {
            self.changes.push(Change::MappedGeneratedCode(pid));
        }
        if mapping.path.ends_with(".dump") && mapping.path.contains("/jit-") {
            self.changes.push(Change::MappedJitDump(pid, mapping.clone()));
        }
        self.process(now, pid, machine).space.map(mapping);
    }

    pub(super) fn rename(&mut self, now: u64, task: Task, name: String, machine: &mut dyn Machine) {
        let process = self.process(now, task.pid, machine);
        if process.facts.name.is_empty() && process.row.is_none() && task.tid == task.pid {
            process.facts.name.clone_from(&name);
        }
        if let Some(process) = self.processes.get_mut(&task.pid) {
            process.rename_thread(task, name, &mut self.trace, &mut self.changes);
        }
    }

    pub(super) fn exec(&mut self, now: u64, task: Task, name: String, machine: &mut dyn Machine) {
        self.stop_waiting(Some(task.pid), machine);
        machine.process_started(task.pid, task.pid);
        let mut facts = Process { start: Some(now), ..facts(task.pid, &name) };
        machine.describe_process(task.pid, &mut facts);
        let mut process = LiveProcess::new(facts, AddressSpace::default(), now);
        process
            .threads
            .insert(task.tid, LiveThread { name: Some(name), start: Some(now), ..LiveThread::default() });
        self.replace(now, process, task.pid, machine);
    }

    pub(super) fn fork(&mut self, now: u64, parent: Task, child: Task, machine: &mut dyn Machine) {
        // A process whose parent lies outside the pid namespace is learnt from the machine when it is sampled.
        if parent.pid != child.pid && parent.is_visible() {
            let forker = self.process(now, parent.pid, machine);
            let facts = Process {
                pid: Some(child.pid),
                inner_pid: None,
                start: Some(now),
                end: None,
                ..forker.facts.clone()
            };
            let process = LiveProcess::new(facts, forker.space.forked(), now);
            self.replace(now, process, child.pid, machine);
            machine.process_started(child.pid, parent.pid);
        }
        if let Some(process) = self.processes.get_mut(&child.pid) {
            process.threads.insert(child.tid, LiveThread { start: Some(now), ..LiveThread::default() });
        }
    }

    pub(super) fn exit(&mut self, now: u64, task: Task) {
        if let Some(process) = self.processes.get_mut(&task.pid) {
            if process.end_thread(task.tid, now, &mut self.trace, &mut self.changes) {
                process.end(now, &mut self.trace, &mut self.changes);
            }
            self.ended.push_back((now, task));
        }
    }

    pub(super) fn forget_ended(&mut self, now: u64, machine: &mut dyn Machine) {
        while let Some((end, task)) =
            self.ended.pop_front_if(|&mut (end, _)| end.saturating_add(EXIT_GRACE) < now)
        {
            let Some(process) = self.processes.get_mut(&task.pid) else { continue };
            // Either id may have been reused since.
            if process.threads.get(&task.tid).is_some_and(|thread| thread.end == Some(end)) {
                process.threads.remove(&task.tid);
            }
            if process.facts.end == Some(end) {
                self.forget(task.pid, machine);
            }
        }
    }

    /// Its waiting samples are walked first, while its code is still known.
    fn forget(&mut self, pid: u32, machine: &mut dyn Machine) {
        self.stop_waiting(Some(pid), machine);
        self.processes.remove(&pid);
        machine.process_gone(pid);
    }

    /// Gives `pid` to `process`, ending whichever had it.
    fn replace(&mut self, now: u64, process: LiveProcess, pid: u32, machine: &mut dyn Machine) {
        self.stop_waiting(Some(pid), machine);
        if let Some(mut earlier) = self.processes.insert(pid, process) {
            earlier.end(now, &mut self.trace, &mut self.changes);
        }
    }
}

fn facts(pid: u32, name: &str) -> Process {
    Process::new(Trace::only_capture(), Some(pid), name)
}
