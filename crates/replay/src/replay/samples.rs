//! Walks samples, holding back those in JIT code that the runtime has not reported yet.

use perfbridge_trace::{Frame, Module, ModuleId, ModuleKind};
use perfbridge_unwind::{Ending, UserStack};

use super::{Change, Replay};
use crate::sites::Explorer;
use crate::{Machine, RawFrame, RawSample, StackTop, Task, Walked};

/// Which of its methods a runtime has yet to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// It has not listed those that it has.
    All,
    /// Only those that it has just compiled.
    New,
    /// The same, but it will never list the older ones.
    OnlyNew,
}

impl Awaited {
    /// How long a sample waits for them.
    fn patience(self) -> u64 {
        match self {
            // A young runtime is left alone at first, and is slow to answer while it is busy starting.
            Self::All => 3_000_000_000,
            // It flushes its events ten times a second.
            Self::New | Self::OnlyNew => 350_000_000,
        }
    }
}

/// The most memory that waiting samples may hold.
const MAX_WAITING_BYTES: usize = 6 << 20;

/// The rule of a thread's first frame may read this far above it.
const ROOT_MARGIN: u64 = 256;

/// Thread start-up code is at most this many frames deep.
const START_UP_DEPTH: usize = 3;

/// Samples leave in the order in which they came, so finished ones queue behind those that wait.
pub(super) struct Queued {
    pub(super) sample: Walked,
    task: Task,
    /// What a second walk needs, while the sample waits.
    raw: Option<Box<RawSample>>,
}

impl Replay {
    /// The next sample whose walk is final.
    pub fn next_sample(&mut self) -> Option<Walked> {
        self.queue.pop_front_if(|queued| queued.raw.is_none()).map(|queued| queued.sample)
    }

    /// Walks the waiting samples again. Call it once every method reported by `now` has been added.
    pub fn retry_waiting(&mut self, now: u64, machine: &mut dyn Machine) {
        let now = now.saturating_sub(self.settings.origin);
        self.walk_waiting(machine, |queued, awaited| {
            Some(queued.sample.time.saturating_add(awaited.map_or(0, Awaited::patience)) > now)
        });
    }

    /// Makes final the samples of one process, or of all, with what is known now.
    pub fn stop_waiting(&mut self, pid: Option<u32>, machine: &mut dyn Machine) {
        self.walk_waiting(machine, |queued, _| pid.is_none_or(|pid| pid == queued.task.pid).then_some(false));
    }

    /// `may_wait` picks the samples to walk, and says whether each may go on waiting.
    fn walk_waiting(
        &mut self,
        machine: &mut dyn Machine,
        may_wait: impl Fn(&Queued, Option<Awaited>) -> Option<bool>,
    ) {
        if self.waiting_bytes == 0 {
            return;
        }
        let mut queue = std::mem::take(&mut self.queue);
        for queued in &mut queue {
            let awaited = self.processes.get(&queued.task.pid).and_then(|process| process.space.awaited());
            if let Some(may_wait) = may_wait(queued, awaited)
                && let Some(raw) = queued.raw.take()
            {
                self.waiting_bytes -= size(&raw);
                self.walk(queued, raw, may_wait, machine);
            }
        }
        self.queue = queue;
    }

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
        let sample = Walked { time, event, period: raw.period, thread, cpu, frames: Vec::new() };
        let mut queued = Queued { sample, task, raw: None };
        self.walk(&mut queued, raw, self.waiting_bytes < MAX_WAITING_BYTES, machine);
        self.queue.push_back(queued);
    }

    fn walk(
        &mut self,
        queued: &mut Queued,
        mut raw: Box<RawSample>,
        may_wait: bool,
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
            architecture: self.settings.architecture,
            space: &mut process.space,
            images: &mut self.images,
            trace: &mut self.trace,
            changes: &mut self.changes,
            machine,
        };
        let ending = self.walker.walk(&stack, &mut explorer, &mut self.scratch);

        let mut provisional = self.scratch.iter().filter(|frame| frame.is_provisional).peekable();
        if provisional.peek().is_some() && may_wait {
            if let Ending::Root(depth) = ending {
                raw.stack.truncate(usize::try_from(depth.saturating_add(ROOT_MARGIN)).unwrap_or(usize::MAX));
                raw.stack.shrink_to_fit();
            }
            self.waiting_bytes += size(&raw);
            queued.raw = Some(raw);
            return;
        }
        // Without the listing, a frameless method cannot be told from one that keeps the frame pointer.
        let is_guess = process.space.awaited() == Some(Awaited::All) && provisional.peek().is_some();
        provisional.filter(|_| !is_guess).for_each(|frame| process.space.settle(frame.raw));

        if let Some(address) = stack_top(&raw, ending)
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
        self.quality().degraded_samples += u64::from(is_guess && !raw.stack.is_empty());
        self.quality().truncated_stacks += u64::from(ending == Ending::Truncated);
        for (depth, &address) in raw.kernel_chain.iter().enumerate().rev() {
            frames.push(self.kernel_frame(address.wrapping_sub(u64::from(depth > 0))));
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

fn size(raw: &RawSample) -> usize {
    size_of::<RawSample>() + raw.stack.len() + size_of_val(&raw.user_chain[..])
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
