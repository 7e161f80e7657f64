//! Tells when a timer for each thread serves a target worse than one for each CPU would.

use perfbridge_replay::{Record, RecordKind};
use rustc_hash::FxHashMap;

use crate::machine::proc::Runs;

const SECOND: u64 = 1_000_000_000;

/// Restarting a thread's timer at this many switches costs about what one sample does.
const SWITCHES_PER_SAMPLE: u64 = 3;

/// A rate of switches is estimated once this many samples have come, from the threads of the last few.
const SAMPLES_FOR_A_RATE: u64 = 20;
const THREADS_FOR_A_RATE: usize = 4;

/// So many threads that come and go within a second matter, unless each is outweighed by so many samples.
const SHORT_LIVES: u64 = 50;
const SAMPLES_PER_LIFE: u64 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strain {
    /// The kernel stops and restarts a thread's timer at every switch, and reprograms the hardware for it.
    Switches,
    /// A thread's time since its last sample is lost with it, which is all the time of a brief one.
    ShortLives,
}

/// What happened since some moment.
#[derive(Clone, Copy, Default)]
struct Counts {
    since: u64,
    until: u64,
    samples: u64,
    started: u64,
    ended: u64,
}

/// Watches the records of threads' own events.
pub(super) struct Gauge {
    period: u64,
    cpu_count: u64,
    this_second: Counts,
    since_last_rate: Counts,
    /// The threads of the latest samples. A thread is among them in proportion to its CPU time.
    sampled: [u32; THREADS_FOR_A_RATE],
    last_runs: FxHashMap<u32, Runs>,
}

impl Gauge {
    pub(super) fn new(period: u64, cpu_count: usize) -> Self {
        let (this_second, since_last_rate, sampled, last_runs) = Default::default();
        Self { period, cpu_count: cpu_count as u64, this_second, since_last_rate, sampled, last_runs }
    }

    /// `record` is from the CPU clock.
    pub(super) fn observe(&mut self, record: &Record) {
        if record.time.saturating_sub(self.this_second.since) > SECOND {
            self.this_second = Counts { since: record.time, ..Counts::default() };
        }
        match record.kind {
            RecordKind::Sample(_) => {
                let counts = &mut self.since_last_rate;
                if counts.samples == 0 {
                    counts.since = record.time;
                }
                self.sampled[counts.samples as usize % THREADS_FOR_A_RATE] = record.task.tid;
                (counts.until, counts.samples) = (record.time, counts.samples + 1);
                self.this_second.samples += 1;
            }
            RecordKind::Fork { .. } => self.this_second.started += 1,
            RecordKind::Exit(task) => {
                self.this_second.ended += 1;
                self.last_runs.remove(&task.tid);
            }
            _ => {}
        }
    }

    pub(super) fn has_short_lives(&self) -> bool {
        let Counts { samples, started, ended, .. } = self.this_second;
        let lives = started.min(ended);
        lives >= SHORT_LIVES && lives * SAMPLES_PER_LIFE > samples
    }

    /// Whether the threads' timers cost the target more than sampling every CPU would cost the whole machine.
    pub(super) fn has_costly_switches(&mut self, runs_of: impl Fn(u32) -> Option<Runs>) -> bool {
        if self.since_last_rate.samples < SAMPLES_FOR_A_RATE {
            return false;
        }
        let Counts { since, until, samples, .. } = std::mem::take(&mut self.since_last_rate);
        let mut per_sample = FxHashMap::default();
        let mut switches_per_sample = |tid| {
            *per_sample.entry(tid).or_insert_with(|| {
                let runs = runs_of(tid).unwrap_or_default();
                let before = self.last_runs.insert(tid, runs).unwrap_or_default();
                let time = runs.nanoseconds.saturating_sub(before.nanoseconds).max(self.period);
                runs.count.saturating_sub(before.count) as f64 * self.period as f64 / time as f64
            })
        };
        let mean = self.sampled.map(&mut switches_per_sample).iter().sum::<f64>() / THREADS_FOR_A_RATE as f64;
        let samples_of_every_cpu = until.saturating_sub(since) / self.period * self.cpu_count;
        mean * samples as f64 > (SWITCHES_PER_SAMPLE * samples_of_every_cpu.max(samples)) as f64
    }
}

#[cfg(test)]
mod tests {
    use perfbridge_replay::Task;

    use super::*;

    const MILLISECOND: u64 = 1_000_000;
    const TASK: Task = Task { pid: 1, tid: 2 };

    fn record(millisecond: u64, kind: RecordKind) -> Record {
        Record { time: 5 * SECOND + millisecond * MILLISECOND, event: 1, task: TASK, cpu: Some(0), kind }
    }

    #[test]
    fn switches_are_weighed_against_the_samples_of_every_cpu() {
        // One busy thread for 100 ms.
        let is_costly = |cpu_count, count| {
            let mut gauge = Gauge::new(MILLISECOND, cpu_count);
            (0..100).for_each(|time| gauge.observe(&record(time, RecordKind::Sample(Box::default()))));
            let runs = Runs { nanoseconds: 100 * MILLISECOND, count };
            gauge.has_costly_switches(|_| Some(runs))
        };
        assert!(!is_costly(2, 500) && is_costly(2, 700));
        assert!(!is_costly(64, 15_000) && is_costly(64, 25_000));
    }

    #[test]
    fn only_threads_that_both_start_and_end_are_short_lived() {
        let has_short_lives = |started, ended, samples| {
            let mut gauge = Gauge::new(MILLISECOND, 2);
            (0..started)
                .for_each(|_| gauge.observe(&record(1, RecordKind::Fork { parent: TASK, child: TASK })));
            (0..ended).for_each(|_| gauge.observe(&record(2, RecordKind::Exit(TASK))));
            (0..samples).for_each(|_| gauge.observe(&record(3, RecordKind::Sample(Box::default()))));
            gauge.has_short_lives()
        };
        assert!(has_short_lives(60, 60, 100));
        assert!(
            !has_short_lives(500, 0, 100) && !has_short_lives(0, 500, 100) && !has_short_lives(60, 60, 2000)
        );
    }
}
