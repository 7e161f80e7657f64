//! The flight recorder: a capture that keeps only its last seconds, and ends when something happens.

mod alarm;
mod attaching;
mod sweeper;
mod trigger;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::alarm::Alarm;
pub(crate) use self::sweeper::Sweeper;
pub(crate) use self::trigger::{Fired, Sighting, Trigger};

/// What is kept beyond the window, since its parts learn of the capture's end at different moments.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Flight {
    /// How much the archive holds.
    pub(crate) window: Duration,
    pub(crate) triggers: Vec<Trigger>,
    /// How long the capture goes on after a trigger.
    pub(crate) delay: Duration,
}

impl Flight {
    /// Whatever is older than this can go.
    pub(crate) fn retention(&self) -> Duration {
        self.window.saturating_add(MARGIN)
    }
}

impl fmt::Display for Flight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keeping the last {} s", self.window.as_secs_f64())?;
        if !self.triggers.is_empty() {
            let conditions: Vec<String> = self.triggers.iter().cloned().map(String::from).collect();
            write!(f, ", until {} s after '{}'", self.delay.as_secs_f64(), conditions.join("' or '"))?;
        }
        f.write_str(".")
    }
}
