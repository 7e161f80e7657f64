//! Bounds how many context switches get a stack. Each one costs the target more than the switch itself.

/// Primes, so that no cycle of a few waits falls into step with them.
const PERIODS: [u64; 13] = [1, 7, 17, 37, 79, 163, 331, 673, 1361, 2729, 5471, 10_949, 21_911];

const SECOND: u64 = 1_000_000_000;

/// Changing the period means opening every event anew, so it is lowered no more often than this.
const CALM: u64 = 2 * SECOND;

/// So many stacks a second, of which a quarter of a second's may come at once.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    per_second: f64,
    left: f64,
    time: u64,
}

impl Allowance {
    pub(super) fn new(per_second: u64) -> Self {
        Self { per_second: per_second as f64, left: 0.0, time: 0 }
    }

    /// Says whether that many were left at `time`.
    pub(super) fn take(&mut self, time: u64, stacks: f64) -> bool {
        let earned = time.saturating_sub(self.time) as f64 * self.per_second / SECOND as f64;
        self.time = self.time.max(time);
        self.left = (self.left + earned).min((self.per_second / 4.0).max(stacks.min(1.0)));
        let is_enough = self.left >= stacks;
        self.left -= if is_enough { stacks } else { 0.0 };
        is_enough
    }

    /// The period at which `switches` in `elapsed` would use at most half of it.
    fn period_for(self, switches: u64, elapsed: u64) -> u64 {
        let wanted = switches as f64 * SECOND as f64 / elapsed.max(1) as f64 / (self.per_second / 2.0);
        PERIODS.into_iter().find(|&period| period as f64 >= wanted).unwrap_or(PERIODS[PERIODS.len() - 1])
    }
}

/// Chooses the number of switches from one stack to the next.
pub(super) struct Pace {
    pub(super) period: u64,
    pub(super) switches: u64,
    /// Switches a second, between the last two reviews.
    pub(super) rate: u64,
    allowance: Allowance,
    /// The time and the count of switches at the last review, and at the last chance to lower the period.
    reviewed: Option<[(u64, u64); 2]>,
}

impl Pace {
    pub(super) fn new(allowance: Allowance) -> Self {
        Self { period: 1, switches: 0, rate: 0, allowance, reviewed: None }
    }

    /// Another period, if the switches up to `now` call for one.
    pub(super) fn review(&mut self, now: u64) -> Option<u64> {
        let present = (now, self.switches);
        let [last, calm] = self.reviewed.get_or_insert([present; 2]);
        let (then, switches) = std::mem::replace(last, present);
        let switches = self.switches - switches;
        self.rate = switches.saturating_mul(SECOND) / (now - then).max(1);
        if !self.allowance.take(now, switches as f64 / self.period as f64) {
            *calm = present;
            return Some(self.allowance.period_for(switches, now - then))
                .filter(|&period| period > self.period);
        }
        let (then, switches) = (now - calm.0 >= CALM).then(|| std::mem::replace(calm, present))?;
        Some(self.allowance.period_for(self.switches - switches, now - then))
            .filter(|&period| period < self.period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_rises_at_once_and_falls_after_a_calm() {
        let (mut pace, mut now) = (Pace::new(Allowance::new(2000)), SECOND);
        let mut period_after = |ticks: u64, switches_each: u64| {
            for _ in 0..ticks {
                (now, pace.switches) = (now + SECOND / 10, pace.switches + switches_each);
                pace.period = pace.review(now).unwrap_or(pace.period);
            }
            pace.period
        };
        assert_eq!(period_after(50, 150), 1, "1,500 a second are within the allowance");
        assert_eq!(period_after(1, 400), 1, "and so is a short burst");
        assert_eq!(period_after(1, 10_000), 163);
        assert_eq!(period_after(50, 10_000), 163);
        assert_eq!(period_after(5, 10), 163);
        assert_eq!(period_after(40, 10), 1);
    }
}
