//! How often the engine does each of its tasks, and why.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use crate::config::{Config, Names};

/// The intervals of the two most frequent tasks.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// Between polls of runtimes, triggers and the load.
    pub(super) tick: Duration,
    /// With the time that a sample usually waits for its method, this keeps what a kill can lose below a second.
    pub(super) flush: Duration,
}

impl Pace {
    /// Runtimes flush their events at each tick.
    const USUAL: Self = Self { tick: Duration::from_millis(100), flush: Duration::from_millis(300) };

    /// For sparse samples that wait for no event. A tick goes through every process, which is then most of the cost.
    const SLOW: Self = Self { tick: Duration::from_millis(700), flush: Duration::from_millis(700) };

    pub(super) fn of(config: &Config) -> Self {
        let is_passive =
            config.names == Names::Memory && config.flight.is_none() && config.selection().is_empty();
        if is_passive && config.plan.is_sparse() { Self::SLOW } else { Self::USUAL }
    }
}

/// How long the first sample waits for runtimes to list their methods.
pub(super) const RUNDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// After a chunk's end, until the runtimes' events of its last moments are in the spool, even on a busy machine.
pub(super) const EVENT_DELAY: Duration = Duration::from_secs(1);

/// Between searches for files that can be closed. Each goes through every mapping of every sampled process.
pub(super) const RELEASE_INTERVAL: Duration = Duration::from_secs(2);

/// The wall clock is taken to have been set once it is this far off. Less may be a delay between two readings.
pub(super) const CLOCK_STEP: Duration = Duration::from_secs(10);

/// As records and samples count time.
pub(super) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// `interval`, longer or shorter by up to a quarter. At a fixed one, looks at a thread with a cycle of its own can meet
/// the same phase of it for seconds, and miss its waits.
pub(super) fn jittered(interval: u64) -> u64 {
    interval - interval / 4 + RandomState::new().hash_one(interval) % (interval / 2 + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn jittered_ticks_keep_no_phase_of_a_cycle_that_divides_their_interval() {
        let (mut time, mut in_first_two_fifths) = (0, 0);
        for _ in 0..10_000 {
            time += super::jittered(100_000);
            in_first_two_fifths += u32::from(time % 25_000 < 10_000);
        }
        assert!((3600..4400).contains(&in_first_two_fifths) && time.abs_diff(1_000_000_000) < 20_000_000);
    }
}
