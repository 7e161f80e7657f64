//! One view spelled out as text, under process and thread roots.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::table::id;
use crate::{
    Capture, FrameId, Id, Interner, Naming, Process, Sample, StackId, Stacks, Table, Thread, ThreadId, Tier,
    Trace, Unit, View, ViewKind,
};

id! {
    /// A row of [`NamedStacks::names`].
    NameId
}

/// One distinct line of the displayed stacks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// The whole line, such as `libc.so.6!memcpy`.
    pub text: Box<str>,
    /// What it stands for.
    pub kind: NameKind,
}

/// What a [`Name`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NameKind {
    /// The root of one of several merged captures.
    Capture,
    /// A process root.
    Process,
    /// A thread root.
    Thread,
    /// `BROKEN`.
    Broken,
    /// A named function.
    Function,
    /// Code without a name.
    Unknown,
    /// `[stub]`.
    Stub,
    /// Text that is no code: a label, or a group that analysis made.
    Label,
}

/// How frames are spelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NamingOptions {
    /// Tell a method's compilations apart, as `[OptimizedTier1]Shop!Shop.Total()`.
    pub show_tiers: bool,
}

/// What reports and most writers work on. Analysis turns one of these into another.
#[derive(Clone, Debug)]
pub struct NamedStacks {
    /// What the samples measure.
    pub kind: ViewKind,
    /// What their weights count.
    pub unit: Unit,
    /// Each distinct line. Some may occur in no sample.
    pub names: Interner<NameId, Name>,
    /// Each distinct stack, roots included.
    pub stacks: Stacks<NameId>,
    /// The view's samples, in the view's order, with their stacks in [`stacks`](Self::stacks).
    pub samples: Vec<Sample>,
}

impl NamedStacks {
    /// Spells out `view`, which must be one of `trace`'s or hold only its ids.
    pub fn new(trace: &Trace, view: &View, options: NamingOptions) -> Self {
        let mut speller = Speller::new(trace, options);
        let samples = view.samples.iter().map(|sample| Sample { stack: speller.stack(sample), ..*sample });
        let samples = samples.collect();
        Self {
            kind: view.kind.clone(),
            unit: view.unit,
            names: speller.names,
            stacks: speller.stacks,
            samples,
        }
    }

    /// The lines of `stack`, leaf first.
    pub fn lines(&self, stack: Option<StackId>) -> impl Iterator<Item = &str> {
        self.stacks.walk(stack).map(|name| &*self.names[name].text)
    }
}

/// Spells each frame once, and each stack once for each thread that has it.
struct Speller<'a> {
    trace: &'a Trace,
    options: NamingOptions,
    names: Interner<NameId, Name>,
    stacks: Stacks<NameId>,
    cpu_time: Table<ThreadId, i64>,
    /// Each frame's part of `frame_names`, empty until it is spelled. One list stays in the processor's cache.
    frame_parts: Table<FrameId, Range<u32>>,
    frame_names: Vec<NameId>,
    thread_roots: Table<ThreadId, Option<Option<StackId>>>,
    /// The last thread to spell each stack is remembered without hashing; any others are in `shared`.
    last_spelled: Table<StackId, Option<(ThreadId, StackId)>>,
    shared: FxHashMap<(ThreadId, StackId), StackId>,
    unspelled: Vec<StackId>,
}

impl<'a> Speller<'a> {
    fn new(trace: &'a Trace, options: NamingOptions) -> Self {
        let mut cpu_time: Table<ThreadId, i64> = vec![0; trace.threads.len()].into();
        let cpu = trace.view(&ViewKind::Cpu).filter(|view| view.unit == Unit::Nanoseconds);
        for sample in cpu.iter().flat_map(|view| &view.samples) {
            cpu_time[sample.thread] = cpu_time[sample.thread].saturating_add(sample.weight);
        }
        Self {
            trace,
            options,
            names: Interner::default(),
            stacks: Stacks::default(),
            cpu_time,
            frame_parts: vec![0..0; trace.frames.len()].into(),
            frame_names: Vec::new(),
            thread_roots: vec![None; trace.threads.len()].into(),
            last_spelled: vec![None; trace.stacks.len()].into(),
            shared: FxHashMap::default(),
            unspelled: Vec::new(),
        }
    }

    fn stack(&mut self, sample: &Sample) -> Option<StackId> {
        let thread = sample.thread;
        let mut next = sample.stack;
        let mut spelled = loop {
            let Some(stack) = next else { break self.thread_root(thread) };
            let known = self.last_spelled[stack].and_then(|(owner, spelled)| {
                if owner == thread { Some(spelled) } else { self.shared.get(&(thread, stack)).copied() }
            });
            if known.is_some() {
                break known;
            }
            self.unspelled.push(stack);
            next = self.trace.stacks[stack].caller;
        };
        while let Some(stack) = self.unspelled.pop() {
            spelled = self.call(spelled, self.trace.stacks[stack].frame);
            if let Some((owner, earlier)) =
                std::mem::replace(&mut self.last_spelled[stack], spelled.map(|id| (thread, id)))
            {
                self.shared.insert((owner, stack), earlier);
            }
        }
        spelled
    }

    fn call(&mut self, caller: Option<StackId>, frame: FrameId) -> Option<StackId> {
        let part = &mut self.frame_parts[frame];
        if part.start == part.end {
            let start = self.frame_names.len() as u32;
            let names = self.trace.namings(frame).map(|naming| Name::of(naming, self.options));
            self.frame_names.extend(names.map(|name| self.names.intern(name)));
            *part = start..self.frame_names.len() as u32;
        }
        let names = &self.frame_names[part.start as usize..part.end as usize];
        self.stacks.extend(caller, names.iter().copied())
    }

    fn thread_root(&mut self, id: ThreadId) -> Option<StackId> {
        if let Some(root) = self.thread_roots[id] {
            return root;
        }
        let thread = &self.trace.threads[id];
        let process = &self.trace.processes[thread.process];
        let merged = self.trace.captures.len() > 1;
        let roots = [
            (
                merged.then(|| self.trace.captures[process.capture].root_name(process.capture.index())),
                NameKind::Capture,
            ),
            (process.root_name(), NameKind::Process),
            (thread.root_name(self.cpu_time[id]), NameKind::Thread),
        ];
        let names = roots
            .into_iter()
            .filter_map(|(text, kind)| Some(self.names.intern(Name { text: text?.into(), kind })));
        *self.thread_roots[id].insert(self.stacks.extend(None, names))
    }
}

impl Name {
    fn of(naming: Naming<'_>, options: NamingOptions) -> Self {
        let (kind, tier): (NameKind, Option<Tier>) = match naming {
            Naming::Function { tier, .. } => (NameKind::Function, tier.filter(|_| options.show_tiers)),
            Naming::Unknown { .. } => (NameKind::Unknown, None),
            Naming::Stub => (NameKind::Stub, None),
            Naming::Broken => (NameKind::Broken, None),
            Naming::Label(_) => (NameKind::Label, None),
        };
        let text = tier.map_or_else(|| naming.to_string(), |tier| format!("[{}]{naming}", tier.as_str()));
        Self { text: text.into(), kind }
    }
}

impl Capture {
    /// `Capture 2: web.trace.zip on node-7`. The number keeps apart two files of one name.
    fn root_name(&self, index: usize) -> String {
        let host = self.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        format!("Capture {}: {}{host}", index + 1, self.name)
    }
}

impl Process {
    /// `Process64 dotnet (4242) Args: Shop.dll`, or `None` if nothing is known of the process.
    fn root_name(&self) -> Option<String> {
        let bits = if self.is_32_bit { 32 } else { 64 };
        match self.pid {
            Some(pid) => Some(format!("Process{bits} {} ({pid}) Args: {}", self.name, self.arguments)),
            None => (!self.name.is_empty()).then(|| format!("Process{bits} {}", self.name)),
        }
    }
}

impl Thread {
    /// `Thread (4250) CPU=812ms (.NET TP Worker)`, or `None` if nothing is known of the thread.
    fn root_name(&self, cpu_nanoseconds: i64) -> Option<String> {
        let milliseconds = Unit::Nanoseconds.shown(cpu_nanoseconds).round();
        let id = self.tid.map(|tid| format!(" ({tid})")).unwrap_or_default();
        let cpu = if milliseconds > 0.0 { format!(" CPU={milliseconds}ms") } else { String::new() };
        let label = self.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        (self.tid.is_some() || self.name.is_some()).then(|| format!("Thread{id}{cpu}{label}"))
    }
}
