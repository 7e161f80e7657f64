//! Stacks as a prefix tree.

use std::hash::Hash;

use crate::Interner;
use crate::table::id;

id! {
    /// A node of [`Stacks`], and so the whole stack from there to the root.
    StackId
}

/// A stack's innermost frame, and the rest of it. A caller's id is always lower than its callee's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode<F> {
    /// The stack without this frame; `None` at the root.
    pub caller: Option<StackId>,
    /// The frame, or its name.
    pub frame: F,
}

/// Each distinct stack of `F`, sharing callers.
pub type Stacks<F> = Interner<StackId, StackNode<F>>;

impl<F: Copy + Eq + Hash> Stacks<F> {
    /// The stack in which `caller` calls `frame`.
    #[inline]
    pub fn call(&mut self, caller: Option<StackId>, frame: F) -> StackId {
        self.intern(StackNode { caller, frame })
    }

    /// `caller` followed by `frames`, outermost first.
    #[inline]
    pub fn extend(
        &mut self,
        caller: Option<StackId>,
        frames: impl IntoIterator<Item = F>,
    ) -> Option<StackId> {
        frames.into_iter().fold(caller, |caller, frame| Some(self.call(caller, frame)))
    }

    /// The frames of `stack`, leaf first.
    pub fn walk(&self, stack: Option<StackId>) -> impl Iterator<Item = F> {
        std::iter::successors(stack.map(|id| &self[id]), |node| node.caller.map(|id| &self[id]))
            .map(|node| node.frame)
    }
}
