//! The counters of one process.

use std::fs::{self, File};
use std::rc::Rc;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{Stat, StatM};

use super::cgroup::{CgroupFiles, Cgroups};
use super::{Measure, Rate, mappings, reread};
use crate::machine::proc;

/// Memory is sorted by kind again once it has changed by one part in this many. So a process that exits
/// before the capture ends has a last reading too.
const NOTABLE_CHANGE: u64 = 8;

pub(super) struct Watched {
    pid: u32,
    stat: File,
    statm: File,
    cpu_clock: ClockId,
    cgroup: Rc<CgroupFiles>,
    cpu: Rate,
    faults: Rate,
    throttled: Rate,
    /// The resident bytes when they were last sorted by kind.
    sorted_at: u64,
}

impl Watched {
    pub(super) fn open(pid: u32, cgroups: &mut Cgroups) -> Option<Self> {
        let statm = File::open(proc::entry(pid, "statm"))
            .ok()
            .filter(|file| parse::<StatM>(file).is_some_and(|pages| pages.size > 0))?;
        Some(Self {
            pid,
            stat: File::open(format!("/proc/{pid}/stat")).ok()?,
            statm,
            cpu_clock: ClockId::pid_cpu_clock_id(Pid::from_raw(pid.cast_signed())).ok()?,
            cgroup: cgroups.of(pid),
            cpu: Rate::default(),
            faults: Rate::default(),
            throttled: Rate::default(),
            sorted_at: 0,
        })
    }

    /// `None` once it has exited.
    pub(super) fn read(&mut self, time: u64, must_sort: bool) -> Option<Vec<(Measure, f64)>> {
        let stat = parse::<Stat>(&self.stat)?;
        let pages = parse::<StatM>(&self.statm).filter(|pages| pages.size > 0)?;
        let resident = pages.resident * procfs::page_size();
        let private = pages.resident.saturating_sub(pages.shared) * procfs::page_size();
        let cpu = Duration::from(self.cpu_clock.now().ok()?).as_nanos() as u64;
        let throttled = self.cgroup.throttled().and_then(|total| self.throttled.percent(time, total));
        let values = [
            (Measure::Cpu, self.cpu.percent(time, cpu)),
            (Measure::ResidentMemory, Some(resident as f64)),
            (Measure::PrivateMemory, Some(private as f64)),
            (Measure::PageFaults, self.faults.per_second(time, stat.minflt + stat.majflt).map(f64::round)),
            (Measure::Threads, Some(stat.num_threads as f64)),
            (Measure::OpenFiles, open_files(self.pid).map(|count| count as f64)),
            (Measure::CgroupMemory, self.cgroup.memory().map(|bytes| bytes as f64)),
            (Measure::CgroupThrottled, throttled),
        ];
        let mut values: Vec<_> =
            values.into_iter().filter_map(|(measure, value)| Some((measure, value?))).collect();
        if must_sort || resident.abs_diff(self.sorted_at) > self.sorted_at / NOTABLE_CHANGE {
            self.sorted_at = resident;
            let kinds = mappings::resident_by_kind(self.pid).into_iter().flatten();
            values.extend(kinds.map(|(kind, bytes)| (Measure::Mapped(kind), bytes as f64)));
        }
        Some(values)
    }
}

fn parse<T: FromRead>(file: &File) -> Option<T> {
    T::from_read(reread(file)?.as_bytes()).ok()
}

/// From Linux 6.2 the folder's size is the count, which saves listing a server's every socket.
fn open_files(pid: u32) -> Option<u64> {
    let folder = proc::entry(pid, "fd");
    match fs::metadata(&folder).ok()?.len() {
        0 => Some(fs::read_dir(folder).ok()?.count() as u64),
        count => Some(count),
    }
}
