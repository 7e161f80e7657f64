//! One process of a `.nettrace` file.

use perfbridge_trace::{Frame, Process, ProcessId, StackId, Thread, ThreadId, Trace};
use rustc_hash::FxHashMap;

use crate::{Event, Host, ManagedCode, managed_stack};

pub(super) struct Target {
    pub(super) process: ProcessId,
    pub(super) code: ManagedCode,
    pub(super) roles: FxHashMap<u64, &'static str>,
    threads: FxHashMap<u64, ThreadId>,
}

impl Target {
    /// Adds the process that wrote `event`.
    pub(super) fn new(trace: &mut Trace, event: &Event<'_>) -> Self {
        let is_32_bit = event.pointer_size == 4;
        let process = Process { is_32_bit, ..Process::new(Trace::only_capture(), event.process, "") };
        Self {
            process: trace.processes.push(process),
            code: ManagedCode::default(),
            roles: FxHashMap::default(),
            threads: FxHashMap::default(),
        }
    }
}

impl Host for Target {
    fn thread(&mut self, trace: &mut Trace, id: u64, _time: u64) -> ThreadId {
        *self.threads.entry(id).or_insert_with(|| {
            let name = self.roles.get(&id).map(|&role| role.to_owned());
            trace.threads.push(Thread { name, ..Thread::new(self.process, id.try_into().ok()) })
        })
    }

    fn stack(&mut self, trace: &mut Trace, addresses: &[u64], time: u64) -> Option<StackId> {
        managed_stack(trace, addresses, |trace, address| {
            self.code.frame(trace, address, time).unwrap_or_else(|| trace.frames.intern(Frame::Unmapped))
        })
    }
}
