//! The XML's frames and stacks, which refer to each other by ids in any order.

use perfbridge_trace::{NameId, StackId, Stacks};
use rustc_hash::FxHashMap;

use crate::Error;

#[derive(Default)]
pub(super) struct Links {
    frames: FxHashMap<i64, NameId>,
    stacks: FxHashMap<i64, Link>,
}

#[derive(Clone, Copy)]
enum Link {
    Unvisited {
        caller: i64,
        frame: i64,
    },
    /// Its callers are being followed, so meeting it again means a cycle.
    Visiting,
    Known(StackId),
}

impl Links {
    pub(super) fn add_frame(&mut self, id: i64, name: NameId) {
        self.frames.insert(id, name);
    }

    pub(super) fn add_stack(&mut self, id: i64, caller: i64, frame: i64) {
        self.stacks.insert(id, Link::Unvisited { caller, frame });
    }

    /// The stack with this id, which is added to `stacks`. A negative id stands for none.
    pub(super) fn stack(
        &mut self,
        stacks: &mut Stacks<NameId>,
        mut id: i64,
    ) -> Result<Option<StackId>, Error> {
        let fault = |id: i64, cause: &str| Error::at(format_args!("<Stack ID=\"{id}\">"), cause);
        let mut unvisited = Vec::new();
        let mut stack = None;
        while id >= 0 && stack.is_none() {
            let link = self.stacks.get_mut(&id).ok_or_else(|| fault(id, "it is referred to, but missing"))?;
            match *link {
                Link::Known(known) => stack = Some(known),
                Link::Visiting => return Err(fault(id, "it is among its own callers, in a cycle")),
                Link::Unvisited { caller, frame } => {
                    *link = Link::Visiting;
                    let name =
                        self.frames.get(&frame).ok_or_else(|| fault(id, "its FrameID names no frame"))?;
                    unvisited.push((id, *name));
                    id = caller;
                }
            }
        }
        for (id, name) in unvisited.into_iter().rev() {
            self.stacks.insert(id, Link::Known(*stack.insert(stacks.call(stack, name))));
        }
        Ok(stack)
    }
}
