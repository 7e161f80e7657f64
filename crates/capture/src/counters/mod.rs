//! What each target uses, read every second or few from files that take none of its locks for long.

mod cgroup;
mod mappings;
mod process;
mod reading;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::time::ClockId;

use perfbridge_trace::ProcessId;
use rustc_hash::FxHashMap;

use self::cgroup::Cgroups;
use self::process::{Sorting, Watched};
pub(crate) use self::reading::{Measure, Reading, restore};

/// A process that is killed has no last reading, so one this recent stands for it.
const SORT_INTERVAL: Duration = Duration::from_secs(15);

/// A scan of every process's mappings is followed by a pause this many times as long as its CPU time.
const PAUSE_PER_SCAN: u64 = 1000;

/// Up to this many processes, the mappings of one are scanned whenever its memory has changed notably.
const FEW_PROCESSES: usize = 8;

#[derive(Default)]
pub(crate) struct Counters {
    /// `None` for one with nothing to read, such as a kernel thread.
    processes: FxHashMap<ProcessId, Option<Watched>>,
    cgroups: Cgroups,
    /// In nanoseconds, and from the capture's start.
    interval: u64,
    next_time: u64,
    /// How often memory is sorted by kind even if it has not changed, and when that last was.
    sort_interval: Duration,
    sorted: u64,
    next_scan: u64,
}

impl Counters {
    /// If only the last `window` is kept, it needs an early reading of memory by kind wherever it falls.
    pub(crate) fn new(interval: Duration, window: Option<Duration>) -> Self {
        // Readings are a little late, so at the window's own length it could fall between two. But they must
        // lie far enough apart to give rates.
        let shortest = Duration::from_nanos(2 * Rate::SHORTEST);
        let interval = window.map_or(interval, |window| interval.min(shortest.max(window / 3 * 2)));
        Self {
            interval: (interval.as_nanos() as u64).max(1),
            sort_interval: window.map_or(SORT_INTERVAL, |window| window / 3),
            ..Self::default()
        }
    }

    pub(crate) fn is_due(&self, time: u64) -> bool {
        time >= self.next_time
    }

    /// Reads `targets`, each a row and its pid, and forgets all others.
    pub(crate) fn read(
        &mut self,
        time: u64,
        targets: impl Iterator<Item = (ProcessId, u32)>,
        is_last: bool,
    ) -> Vec<Reading> {
        let unsorted_for = Duration::from_nanos(time.saturating_sub(self.sorted));
        let is_due = unsorted_for >= self.sort_interval;
        let sorting = if is_last || (is_due && time >= self.next_scan) {
            Sorting::AllKinds
        } else if is_due {
            Sorting::LargeKinds
        } else {
            Sorting::No
        };
        let (began, may_scan) = (thread_cpu_time(), self.processes.len() <= FEW_PROCESSES);
        let mut known = std::mem::take(&mut self.processes);
        let mut readings = Vec::new();
        for (process, pid) in targets {
            let mut watched = known.remove(&process).unwrap_or_else(|| Watched::open(pid, &mut self.cgroups));
            let values = watched.as_mut().and_then(|watched| watched.read(time, sorting, may_scan));
            readings.extend(values.map(|values| Reading { process, time, values }));
            self.processes.insert(process, watched);
        }
        if sorting != Sorting::No {
            self.sorted = time;
        }
        if sorting == Sorting::AllKinds {
            self.next_scan = time + thread_cpu_time().saturating_sub(began) * PAUSE_PER_SCAN;
        }
        if !self.processes.is_empty() {
            self.next_time = (time + self.interval / 2).next_multiple_of(self.interval);
        }
        readings
    }
}

fn thread_cpu_time() -> u64 {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// A total that only grows, seen as its growth in a second.
#[derive(Default)]
struct Rate {
    last: Option<(u64, u64)>,
}

impl Rate {
    /// Over less than this, the kernel's own timer ticks would decide the value.
    const SHORTEST: u64 = 200_000_000;

    fn per_second(&mut self, time: u64, total: u64) -> Option<f64> {
        let (then, earlier) = self.last.replace((time, total))?;
        let elapsed = time.checked_sub(then).filter(|&elapsed| elapsed >= Self::SHORTEST)?;
        Some(total.saturating_sub(earlier) as f64 * 1e9 / elapsed as f64)
    }

    /// For a total of nanoseconds, to a tenth.
    fn percent(&mut self, time: u64, total: u64) -> Option<f64> {
        self.per_second(time, total).map(|rate| (rate / 1e6).round() / 10.0)
    }
}

/// The present text of one of the kernel's small files. Keeping it open saves the look-up, and ties it to its
/// process rather than to a pid.
fn reread(file: &File) -> Option<String> {
    let mut bytes = [0; 2048];
    let length = file.read_at(&mut bytes, 0).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
}

#[cfg(test)]
mod tests {
    use perfbridge_trace::Id;

    use super::*;

    /// The nanoseconds between readings, where ticks come every 123 ms.
    fn gaps(window: Duration) -> Vec<u64> {
        let mut counters = Counters::new(Duration::from_secs(1), Some(window));
        let own = (ProcessId::from_index(0), std::process::id());
        let mut ticks = (0..100).map(|tick| tick * 123_000_000);
        let times = Vec::from_iter(std::iter::from_fn(|| {
            let time = ticks.find(|&time| counters.is_due(time))?;
            Some(counters.read(time, [own].into_iter(), false)[0].time)
        }));
        times.windows(2).map(|pair| pair[1] - pair[0]).collect()
    }

    #[test]
    fn a_window_as_short_as_the_interval_has_a_reading_wherever_it_falls() {
        assert!(gaps(Duration::from_secs(1)).into_iter().max().unwrap() < 1_000_000_000);
    }

    #[test]
    fn the_shortest_window_still_gets_rates() {
        assert!(gaps(Duration::from_millis(100)).into_iter().min().unwrap() >= Rate::SHORTEST);
    }
}
