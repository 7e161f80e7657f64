//! One view spelled out as text, under process and thread roots.

use std::ops::Range;

use crate::table::id;
use crate::{Interner, Sample, Spelling, StackId, Stacks, Trace, Unit, View, ViewKind};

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

/// What most writers work on: a view as it was captured, or as an analysis has shaped it.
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
    /// The part of the capture that they were selected from, in nanoseconds, unless it has no times.
    pub times: Option<Range<u64>>,
}

impl NamedStacks {
    /// Spells out `view`, which must be one of `trace`'s or hold only its ids.
    pub fn new(trace: &Trace, view: &View, options: NamingOptions) -> Self {
        let Spelling { names, stacks, sample_stacks } = Spelling::new(trace, view, options);
        let samples =
            view.samples.iter().zip(sample_stacks).map(|(sample, stack)| Sample { stack, ..*sample });
        let captures = trace.captures.rows();
        let is_timed = captures.iter().all(|capture| !capture.untimed);
        let times =
            captures.iter().map(|capture| capture.duration).max().filter(|_| is_timed).map(|end| 0..end);
        Self { kind: view.kind.clone(), unit: view.unit, names, stacks, samples: samples.collect(), times }
    }

    /// The lines of `stack`, leaf first.
    pub fn lines(&self, stack: Option<StackId>) -> impl Iterator<Item = &str> {
        self.stacks.walk(stack).map(|name| &*self.names[name].text)
    }
}
