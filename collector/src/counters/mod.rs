//! What each target uses, read once a second from files that take none of its locks for long.

mod cgroup;
mod mappings;
mod process;
mod reading;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use perfbridge_trace::ProcessId;
use rustc_hash::FxHashMap;

use self::cgroup::Cgroups;
use self::process::Watched;
pub(crate) use self::reading::{Measure, Reading, restore};

const INTERVAL: u64 = 1_000_000_000;

/// A process that is killed has no last reading, so one this recent stands for it.
const SORT_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Counters {
    /// `None` for one with nothing to read, such as a kernel thread.
    processes: FxHashMap<ProcessId, Option<Watched>>,
    cgroups: Cgroups,
    /// From the capture's start.
    next_time: u64,
    /// How often memory is sorted by kind even if it has not changed, and when that last was.
    sort_interval: Duration,
    sorted: u64,
}

impl Counters {
    /// If only the last `window` is kept, it needs an early reading of memory by kind wherever it falls.
    pub(crate) fn new(window: Option<Duration>) -> Self {
        Self { sort_interval: window.map_or(SORT_INTERVAL, |window| window / 3), ..Self::default() }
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
        let must_sort = is_last || unsorted_for >= self.sort_interval;
        if must_sort {
            self.sorted = time;
        }
        let mut known = std::mem::take(&mut self.processes);
        let mut readings = Vec::new();
        for (process, pid) in targets {
            let mut watched = known.remove(&process).unwrap_or_else(|| Watched::open(pid, &mut self.cgroups));
            let values = watched.as_mut().and_then(|watched| watched.read(time, must_sort));
            readings.extend(values.map(|values| Reading { process, time, values }));
            self.processes.insert(process, watched);
        }
        if !self.processes.is_empty() {
            self.next_time = (time + INTERVAL / 2).next_multiple_of(INTERVAL);
        }
        readings
    }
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
