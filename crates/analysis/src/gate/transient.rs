//! The CPU time that depends on the process's age or on the scheduler, and so differs between equal runs.

use perfbridge_trace::{Frame, FrameId, Naming, StackId, Table, Tier, Trace, ViewKind};

use crate::Profile;
use crate::overview::is_runtime;
use crate::profile::Kept;

/// How a thread spins, or gives up its CPU.
const WAITING: [&str; 4] = [
    "__schedule",
    "sched_yield",
    "System.Threading.LowLevelLifoSemaphore.Wait",
    "System.Threading.SpinWait.",
];

/// A young process touches much of its memory for the first time, and the runtime's counters use a thread-local variable.
const WARMING: [&str; 2] = ["handle_mm_fault", "__tls_get_addr"];

/// Which stacks are transient, on each side of a comparison.
pub(crate) struct Transient<'a> {
    profile: &'a Profile<'a>,
    stacks: Vec<Table<StackId, bool>>,
}

impl<'a> Transient<'a> {
    pub(crate) fn new(profile: &'a Profile<'a>) -> Self {
        let mut scopes = profile.scopes.iter().enumerate();
        let is_warming = scopes.any(|(side, scope)| scope.is_warming(profile.count(side > 0).size));
        let of_cpu = profile.scopes.iter().take_while(|scope| scope.side.kind == ViewKind::Cpu);
        Self { profile, stacks: of_cpu.map(|scope| transient_stacks(scope.side.trace, is_warming)).collect() }
    }

    /// The sample's weight if it is transient, or else zero.
    pub(crate) fn weight(&self, kept: &Kept) -> f64 {
        let side = usize::from(kept.in_baseline);
        let stack = self.profile.scopes[side].side.samples[kept.index].stack;
        let is_transient = self.stacks.get(side).zip(stack).is_some_and(|(stacks, stack)| stacks[stack]);
        if is_transient { kept.sample.weight as f64 } else { 0.0 }
    }
}

fn transient_stacks(trace: &Trace, is_warming: bool) -> Table<StackId, bool> {
    let frames = trace.frames.iter().map(|(id, _)| {
        let makes_transient = |function: &str| {
            WAITING.iter().any(|it| function.starts_with(it)) || (is_warming && WARMING.contains(&function))
        };
        let with_callees = trace
            .namings(id)
            .any(|naming| matches!(naming, Naming::Function { function, .. } if makes_transient(function)));
        (with_callees, is_warming && is_warm_up(trace, id))
    });
    let frames: Table<FrameId, (bool, bool)> = frames.collect();
    let mut stacks: Table<StackId, bool> = Vec::with_capacity(trace.stacks.len()).into();
    for node in trace.stacks.rows() {
        stacks.push(frames[node.frame].0 || node.caller.is_some_and(|caller| stacks[caller]));
    }
    for (id, node) in trace.stacks.iter() {
        stacks[id] |= frames[node.frame].1;
    }
    stacks
}

/// Whether time in the frame itself shrinks as its process warms up.
fn is_warm_up(trace: &Trace, frame: FrameId) -> bool {
    match trace.namings(frame).next() {
        Some(Naming::Function { tier: Some(tier), .. }) => !matches!(
            tier,
            Tier::Optimized
                | Tier::OptimizedTier1
                | Tier::OptimizedTier1Osr
                | Tier::MinOptJitted
                | Tier::PreJit
        ),
        // Its helpers count calls and types for code that is not yet optimized.
        _ if trace.frame_module(frame).is_some_and(|module| is_runtime(&trace.modules[module])) => true,
        // A method's first body has no known tier. One without a token is dynamic, and is never compiled again.
        _ => match trace.frames[frame] {
            Frame::Jit { code, .. } => trace.code[code].token.is_some(),
            frame => frame == Frame::Stub,
        },
    }
}
