//! Whom one capture follows, and whom the next does when it is repeated.

use crate::launch::Launched;
use crate::targets::{Running, Target};

pub(crate) struct Subject {
    pub(crate) target: Target,
    /// The command that an earlier capture started.
    pub(crate) launched: Option<Launched>,
}

impl Subject {
    /// After a capture that saw the processes `alive` to its end. Among them are the target's children.
    pub(super) fn after(
        target: Target,
        launched: Option<Launched>,
        alive: impl Iterator<Item = u32>,
    ) -> Self {
        let target = match target {
            Target::Command | Target::Processes(_) => {
                let others = alive.filter(|&pid| pid != std::process::id());
                Target::Processes(others.filter_map(Running::find).collect())
            }
            wider => wider,
        };
        Self { target, launched }
    }

    pub(crate) fn if_running(mut self) -> Option<Self> {
        let has_exited = self.launched.as_mut().is_some_and(Launched::has_exited) || self.target.has_exited();
        (!has_exited).then_some(self)
    }
}
