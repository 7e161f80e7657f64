//! Processes and threads, from headers that name only the thread.

use perfbridge_trace::{Process, ProcessId, TextId, Texts, Thread, ThreadId, Trace};
use rustc_hash::FxHashMap;

/// A header's first fields.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Owner {
    pub(super) comm: TextId,
    pub(super) pid: Option<u32>,
    pub(super) tid: Option<u32>,
}

/// Without a pid, the threads of one name make up a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ProcessKey {
    Pid(u32),
    Name(TextId),
}

struct Instance {
    id: ProcessId,
    /// The name of its main thread, once that has been seen.
    main_name: Option<TextId>,
}

#[derive(Default)]
pub(super) struct Owners {
    processes: FxHashMap<ProcessKey, Instance>,
    threads: FxHashMap<(ProcessId, Option<u32>), (ThreadId, TextId)>,
}

impl Owners {
    pub(super) fn thread(&mut self, trace: &mut Trace, words: &Texts, owner: Owner) -> ThreadId {
        let Owner { comm, pid, tid } = owner;
        let mut start = || Instance {
            id: trace.processes.push(Process::new(Trace::only_capture(), pid, &*words[comm])),
            main_name: None,
        };
        let instance = self
            .processes
            .entry(pid.map_or(ProcessKey::Name(comm), ProcessKey::Pid))
            .or_insert_with(&mut start);
        // The idle task has a name for each CPU. Any other main thread changes its name by `exec`.
        if pid.is_some_and(|pid| pid != 0) && pid == tid && instance.main_name != Some(comm) {
            if instance.main_name.is_some() {
                *instance = start();
            }
            instance.main_name = Some(comm);
            trace.processes[instance.id].name = words[comm].to_string();
        }
        let process = instance.id;
        let new = || (trace.threads.push(Thread::new(process, tid)), comm);
        let (thread, name) = self.threads.entry((process, tid)).or_insert_with(new);
        *name = comm;
        *thread
    }

    /// Gives each thread its last name, if that is not just its process's.
    pub(super) fn finish(self, trace: &mut Trace, words: &Texts) {
        for ((process, tid), (thread, name)) in self.threads {
            let name = &*words[name];
            let is_its_own = tid.is_some() && name != trace.processes[process].name;
            trace.threads[thread].name = is_its_own.then(|| name.to_owned());
        }
    }
}
