//! The time of day of a record, which tells whether a file has changed since it ran.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, SystemTime};

use perfbridge_replay::Mapping;
use perfbridge_symbolizer::kernel_text_address;

use super::header::Header;

pub(super) struct Clock {
    /// When the records' clock was at 0.
    zero: SystemTime,
    /// The capture's own date. Copying renews it, so it can only shorten a bound.
    written: Option<SystemTime>,
}

impl Clock {
    /// `None` unless perf noted the time of day, or the capture fits this boot. `start` is its first record's time.
    pub(super) fn new(
        header: &Header,
        kernel: Option<&Mapping>,
        path: Option<&Path>,
        start: u64,
    ) -> Option<Self> {
        let written = path.and_then(|path| path.metadata().ok()?.modified().ok());
        let this_boot = || {
            let uptime = uptime()?;
            let boot = SystemTime::now().checked_sub(uptime)?;
            let fits = Duration::from_nanos(start) <= uptime
                && written.is_none_or(|written| written >= boot)
                && header.fits_this_kernel()
                && !kernel.is_some_and(has_moved);
            fits.then_some(boot)
        };
        let zero = header.clock_zero.or_else(this_boot).filter(|_| start > 0)?;
        Some(Self { zero, written })
    }

    /// Whether a file that last `changed` then is as it was at the record of this `time`.
    pub(super) fn is_unchanged_since(&self, time: u64, changed: SystemTime) -> bool {
        self.zero.checked_add(Duration::from_nanos(time)).is_some_and(|ran| changed <= ran)
            && self.written.is_none_or(|written| changed <= written)
    }
}

fn uptime() -> Option<Duration> {
    let seconds = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

/// Most kernels lie elsewhere after each boot.
fn has_moved(kernel: &Mapping) -> bool {
    let running = || kernel_text_address(BufReader::new(File::open("/proc/kallsyms").ok()?));
    kernel.file_offset != 0
        && kernel.path.ends_with("]_text")
        && running().is_some_and(|address| address != kernel.file_offset)
}
