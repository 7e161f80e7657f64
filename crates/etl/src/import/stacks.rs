//! Turns addresses into frames, once the whole capture has said what lay where.

use perfbridge_clr::ManagedCode;
use perfbridge_trace::{Frame, FrameId, ProcessId, StackId, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

use super::images::Images;
use crate::kernel::{IDLE_PID, SYSTEM_PID, is_kernel_address};

/// Where a stack was taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaf {
    /// At an instruction that was interrupted.
    Interrupted,
    /// In a call, so its innermost address is a return address like the others.
    Calling,
    /// At an interrupted instruction, but the stack never came: the one address is the sample's own.
    Alone,
}

#[derive(Default)]
pub(super) struct Code {
    pub(super) images: Images,
    pub(super) managed: FxHashMap<ProcessId, ManagedCode>,
    /// The processes that ran code that is neither in an image nor a known method.
    pub(super) with_unmapped: FxHashSet<ProcessId>,
}

impl Code {
    /// The stack of `addresses`, leaf first, under `BROKEN` unless it begins where threads do.
    pub(super) fn stack(
        &mut self,
        trace: &mut Trace,
        process: ProcessId,
        time: u64,
        addresses: &[u64],
        leaf: Leaf,
    ) -> Option<StackId> {
        let mut managed = self.managed.get_mut(&process);
        let mut stack = None;
        for (depth, &address) in addresses.iter().enumerate().rev() {
            let is_user = !is_kernel_address(address);
            // The kernel was entered at that very instruction, or just before the next one of the same function.
            let is_exact = match depth.checked_sub(1) {
                Some(callee) => is_user && is_kernel_address(addresses[callee]),
                None => leaf != Leaf::Calling,
            };
            let address = if is_exact { address } else { address.saturating_sub(1) };
            let method =
                managed.as_mut().filter(|_| is_user).and_then(|code| code.frame(trace, address, time));
            let frame =
                method.or_else(|| self.images.frame(trace, process, address, time)).unwrap_or_else(|| {
                    self.with_unmapped.extend(is_user.then_some(process));
                    trace.frames.intern(Frame::Unmapped)
                });
            if stack.is_none() && (leaf == Leaf::Alone || !is_root(trace, process, frame)) {
                let broken = trace.frames.intern(Frame::Broken);
                stack = Some(trace.stacks.call(None, broken));
            }
            stack = Some(trace.stacks.call(stack, frame));
        }
        stack
    }
}

/// PerfView's rule.
fn is_root(trace: &Trace, process: ProcessId, frame: FrameId) -> bool {
    let process = &trace.processes[process];
    trace.frame_module(frame).is_some_and(|module| match trace.modules[module].name.as_str() {
        "ntdll" => true,
        "ntoskrnl" => matches!(process.pid, Some(IDLE_PID | SYSTEM_PID)),
        name => name.eq_ignore_ascii_case(&process.name),
    })
}
