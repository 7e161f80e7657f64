//! When to look for new collectible methods, which must be read before their samples to be named.

use std::ops::Range;

/// A scan follows the last this soon, and ever later while none finds a method.
const INTERVALS: Range<u64> = 250_000_000..32_000_000_000;

/// A pass over the collectible methods is followed by a pause this many times as long, so it takes 1% of a core.
pub(super) const PAUSE_PER_PASS: u64 = 100;

#[derive(Default)]
pub(super) struct ScanSchedule {
    next: u64,
    interval: u64,
    earliest: u64,
}

impl ScanSchedule {
    pub(super) fn is_due(&self, now: u64) -> bool {
        now >= self.next
    }

    /// A scan ran for these times, and found so many new methods.
    pub(super) fn record(&mut self, times: Range<u64>, found: usize) {
        let pause = (times.end - times.start) * PAUSE_PER_PASS;
        let interval = if found > 0 { 0 } else { 2 * pause.max(self.interval) };
        self.interval = interval.clamp(INTERVALS.start, INTERVALS.end);
        self.earliest = times.start + INTERVALS.start.max(pause);
        self.next = self.earliest.max(times.start + self.interval);
    }

    /// A sample was in a method that no scan has found.
    pub(super) fn bring_forward(&mut self) {
        (self.next, self.interval) = (self.earliest, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// Scans for `duration` ms when that is due, and returns the milliseconds from its start to the next.
    fn scan(schedule: &mut ScanSchedule, duration: u64, found: usize) -> u64 {
        let start = schedule.next;
        schedule.record(start..start + duration * MILLISECOND, found);
        (schedule.next - start) / MILLISECOND
    }

    #[test]
    fn scans_grow_rare_while_they_find_nothing() {
        let mut schedule = ScanSchedule::default();
        let pauses = [1, 0, 0, 0, 0, 0, 0, 0, 0, 1].map(|found| scan(&mut schedule, 1, found));
        assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 32_000, 250]);
    }

    #[test]
    fn a_missed_method_brings_a_scan_forward_but_never_past_a_hundredth_of_a_core() {
        let mut schedule = ScanSchedule::default();
        assert_eq!(scan(&mut schedule, 30, 0), 6000);
        schedule.bring_forward();
        assert!(!schedule.is_due(2999 * MILLISECOND) && schedule.is_due(3000 * MILLISECOND));
    }
}
