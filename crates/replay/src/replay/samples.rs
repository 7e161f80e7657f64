//! Walks samples.

use perfbridge_trace::{Frame, Module, ModuleId, ModuleKind};
use perfbridge_unwind::{Ending, UserStack};

use super::waiting::{Queued, Unknown, Verdict};
use super::{Change, Replay};
use crate::sites::Explorer;
use crate::{Machine, RawFrame, RawSample, StackTop, Task, Walked};

/// The rule of a thread's first frame may read this far above it.
const ROOT_MARGIN: u64 = 256;

/// Thread start-up code is at most this many frames deep.
const START_UP_DEPTH: usize = 3;

/// As many as a batch of records has.
const MAX_SPENT: usize = 64;

impl Replay {
    pub(super) fn sample(
        &mut self,
        time: u64,
        (event, task, cpu): (u64, Task, Option<u16>),
        raw: Box<RawSample>,
        machine: &mut dyn Machine,
    ) {
        self.process(time, task.pid, machine);
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        let thread = process.thread_row(task, &mut self.trace, &mut self.spare, &mut self.changes, machine);
        let sample = Walked {
            time,
            event,
            period: raw.period,
            thread,
            cpu,
            frames: Vec::new(),
            is_degraded: false,
            is_truncated: false,
        };
        let mut queued = Queued::new(sample, task);
        self.walk(&mut queued, raw, self.has_room_to_wait(), machine);
        self.queue.push_back(queued);
    }

    pub(super) fn walk(
        &mut self,
        queued: &mut Queued,
        mut raw: Box<RawSample>,
        has_room: bool,
        machine: &mut dyn Machine,
    ) {
        let Some(process) = self.processes.get_mut(&queued.task.pid) else { return };
        let stack = UserStack {
            registers: raw.registers.as_ref(),
            bytes: &raw.stack,
            chain: &raw.user_chain,
            chain_is_cut: raw.kernel_chain.len() + raw.user_chain.len() >= self.settings.max_chain,
        };
        let mut explorer = Explorer {
            pid: queued.task.pid,
            time: queued.sample.time.saturating_add(self.settings.origin),
            architecture: self.settings.architecture,
            space: &mut process.space,
            images: &mut self.images,
            trace: &mut self.trace,
            changes: &mut self.changes,
            machine,
        };
        let ending = stack.walk(&mut explorer, &mut self.scratch);

        let unknown = self.scratch.iter().rposition(|frame| frame.is_provisional).map(|depth| {
            if process.facts.end.is_none() && explorer.is_source_in_doubt() {
                Unknown::Unread
            } else if depth == 0 && stack.may_be_in_stub(&mut explorer) {
                // A stub never calls, so it can only be the leaf frame.
                Unknown::PerhapsStub
            } else {
                Unknown::Method
            }
        });
        let verdict =
            unknown.map_or(Verdict::Final, |unknown| queued.judge(unknown, &process.space, has_room));
        match verdict {
            Verdict::Wait => {
                if let Ending::Root(depth) = ending {
                    raw.stack
                        .truncate(usize::try_from(depth.saturating_add(ROOT_MARGIN)).unwrap_or(usize::MAX));
                    raw.stack.shrink_to_fit();
                }
                return self.hold_back(queued, raw);
            }
            Verdict::Unreported => {
                let provisional = self.scratch.iter().filter(|frame| frame.is_provisional);
                provisional.for_each(|frame| process.space.settle(frame.raw));
            }
            Verdict::Final | Verdict::Guess => {}
        }

        // The dynamic loader's stack has a root of its own, below the program's.
        let may_be_loading = queued.task.tid == queued.task.pid && !process.space.ran_generated_code;
        if let Some(address) = stack_top(&raw, ending).filter(|_| !may_be_loading)
            && let Some(thread) = process.threads.get_mut(&queued.task.tid)
            && address > thread.stack_top
        {
            thread.stack_top = address;
            let time = queued.sample.time.saturating_add(self.settings.origin);
            self.changes.push(Change::StackTop(StackTop { tid: queued.task.tid, time, address }));
        }

        let frames = &mut queued.sample.frames;
        frames.reserve_exact(self.scratch.len() + raw.kernel_chain.len() + START_UP_DEPTH);
        let outermost = self.scratch.last().map(|frame| frame.raw.frame);
        let has_user_half = raw.registers.is_some() || !raw.user_chain.is_empty();
        match ending {
            Ending::ChainEnd => frames.extend(
                outermost.and_then(|frame| process.start_up_callers.get(&frame)).into_iter().flatten(),
            ),
            Ending::Broken | Ending::Truncated if has_user_half => {
                frames.push(self.trace.frames.intern(Frame::Broken).into())
            }
            _ => {}
        }
        frames.extend(self.scratch.iter().rev().map(|frame| frame.raw));
        if let Ending::Root(_) = ending {
            for depth in 1..frames.len().min(START_UP_DEPTH) {
                process
                    .start_up_callers
                    .entry(frames[depth].frame)
                    .or_insert_with(|| frames[..depth].to_vec());
            }
        }
        if outermost.is_none() && has_user_half {
            frames.push(self.trace.frames.intern(Frame::Unmapped).into());
        }
        queued.sample.is_degraded = raw.is_degraded || verdict == Verdict::Guess && !raw.stack.is_empty();
        queued.sample.is_truncated = ending == Ending::Truncated;
        self.quality().degraded_samples += u64::from(queued.sample.is_degraded);
        self.quality().truncated_stacks += u64::from(queued.sample.is_truncated);
        for (depth, &address) in raw.kernel_chain.iter().enumerate().rev() {
            frames.push(self.kernel_frame(address.wrapping_sub(u64::from(depth > 0))));
        }
        if self.spent.len() < MAX_SPENT {
            self.spent.push(raw);
        }
    }

    /// The frame of a function that the kernel itself has named.
    pub fn kernel_function(&mut self, name: &str) -> RawFrame {
        let (module, function) = (Some(self.kernel_module()), Some(self.trace.texts.intern_ref(name)));
        self.trace.frames.intern(Frame::Imported { module, function, tier: None }).into()
    }

    fn kernel_module(&mut self) -> ModuleId {
        *self.kernel.get_or_insert_with(|| {
            let module = Module::new(ModuleKind::Kernel, "[kernel.kallsyms]");
            self.trace.modules.push(Module { name: "kernel.kallsyms".to_owned(), ..module })
        })
    }

    fn kernel_frame(&mut self, address: u64) -> RawFrame {
        let module = self.kernel_module();
        // An absolute address would give away where the kernel was loaded, and could not be named anyway.
        let address = self.settings.kernel_text.map_or(0, |text| address.wrapping_sub(text));
        self.trace.frames.intern(Frame::Address { module, address }).into()
    }
}

fn stack_top(raw: &RawSample, ending: Ending) -> Option<u64> {
    let sp = raw.registers.as_ref().filter(|_| !raw.stack.is_empty())?.sp();
    match ending {
        Ending::Root(depth) => Some(sp.saturating_add(depth).saturating_add(ROOT_MARGIN)),
        // What was taken for its root may have been a coroutine's.
        Ending::ChainEnd | Ending::Truncated => Some(u64::MAX),
        Ending::Broken => None,
    }
}
