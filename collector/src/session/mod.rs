//! One capture, from its first sample to its last.

mod detached;
mod facts;
mod naming;
mod polling;
mod recorder;
mod signals;
mod start;
mod status;
mod stop;
mod subject;
mod waiting;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use perfbridge_replay::RecordKind;

use self::polling::Polling;
use self::recorder::Recorder;
pub(crate) use self::signals::StopSignals;
use self::status::StatusLine;
pub(crate) use self::subject::Subject;
use crate::cli::CaptureArgs;
use crate::clock::Clock;
use crate::launch::Launched;
use crate::machine::ModuleFiles;
use crate::sampling::{Batch, Drain, Sampler, Scope};
use crate::spool::Spool;
use crate::sys::{self, Limits};
use crate::targets::Target;

/// Runtimes flush their events this often.
const TICK: Duration = Duration::from_millis(100);

/// With the time that a sample usually waits for its method, this keeps what a kill can lose below a second.
const FLUSH_INTERVAL: Duration = Duration::from_millis(300);

/// Making the archive takes about this many times the size of the spooled samples, and this much besides.
const ARCHIVE_SPACE: (u64, u64) = (4, 256 << 10);

/// What making the archive needs besides the spool.
pub(crate) struct Recorded {
    pub(crate) files: Arc<ModuleFiles>,
    /// What could not be written to the spool, as on a full disk.
    pub(crate) notes: Vec<String>,
    /// Whom to capture next, if this capture came to the end that was planned for it.
    pub(crate) sequel: Option<Subject>,
}

/// Samples the target into `spool` until something ends the capture. It fails only if sampling never began.
pub(crate) fn record(
    args: &CaptureArgs,
    Subject { target, launched }: Subject,
    spool: &Spool,
    signals: &StopSignals,
) -> Result<Recorded> {
    let limits = Limits::raise();
    sys::keep_freed_memory();
    let (sampler, drain) = if args.sampling.uses_perf() {
        Sampler::new(args.sampling.plan())?
    } else {
        Sampler::idle(args.sampling.plan())?
    };
    let recorder = Recorder::new(args, &sampler, &drain, spool).map_err(|error| spool.explain(&error))?;
    let mut session = Session {
        args,
        target,
        spool,
        signals,
        sampler,
        drain,
        recorder,
        launched,
        polling: (!args.sampling.uses_perf()).then(Polling::default),
        clock: Clock::new(),
        origin: 0,
        detached_note: None,
    };
    session.prepare()?;
    session.begin(limits)?;
    let outcome = session.run();
    Ok(session.end(outcome))
}

struct Session<'a> {
    args: &'a CaptureArgs,
    target: Target,
    spool: &'a Spool,
    signals: &'a StopSignals,
    sampler: Sampler,
    drain: Drain,
    recorder: Recorder<'a>,
    launched: Option<Launched>,
    polling: Option<Polling>,
    clock: Clock,
    origin: u64,
    detached_note: Option<String>,
}

impl Session<'_> {
    /// Returns what to tell of the reason to stop, if that was not the user's wish.
    fn run(&mut self) -> io::Result<Option<String>> {
        let status = StatusLine::new(self.launched.is_none());
        let (mut next_tick, mut next_flush) = (Duration::ZERO, FLUSH_INTERVAL);
        let mut sampled = 0;
        while let Some(batch) = self.drain.next_batch(self.patience(next_tick)) {
            self.take(batch);
            let elapsed = self.elapsed();
            if self.signals.has_come()
                || self.time_left().is_zero()
                || self.launched.as_mut().is_some_and(Launched::has_exited)
            {
                break;
            }
            if elapsed >= next_tick {
                next_tick = elapsed + TICK;
                self.poll_processes();
                self.recorder.hear_runtimes(self.clock.now())?;
                self.recorder.hear_triggers();
                self.recorder.read_counters(self.elapsed().as_nanos() as u64, false);
                self.recorder.look_at_sleepers();
                self.adapt_to_load();
                status.show(
                    elapsed,
                    self.recorder.samples.count,
                    self.recorder.replay.quality().lost_samples,
                );
                // The kernel adds up every thread to answer, so a target that was just sampled is asked less often.
                let is_quiet = sampled == self.recorder.samples.count;
                sampled = self.recorder.samples.count;
                if (is_quiet || elapsed >= next_flush) && self.target.has_exited() {
                    return Ok(Some(format!("The target exited after {:.1} s.", elapsed.as_secs_f64())));
                }
            }
            if elapsed >= next_flush {
                next_flush = elapsed + FLUSH_INTERVAL;
                self.recorder.flush(elapsed.as_nanos() as u64)?;
                self.recorder.sweep(elapsed.as_nanos() as u64)?;
                let needed = self.recorder.samples.size * ARCHIVE_SPACE.0 + ARCHIVE_SPACE.1;
                if self.spool.free_space().is_some_and(|free| free < needed) {
                    return Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is nearly full"));
                }
            }
        }
        Ok(None)
    }

    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.clock.now().saturating_sub(self.origin))
    }

    /// Batches come when the target is busy. Looks at its waits must come at moments that it does not choose.
    fn patience(&self, next_tick: Duration) -> Duration {
        let until_look = self.recorder.waiting.is_some().then(|| next_tick.saturating_sub(self.elapsed()));
        self.time_left().min(until_look.unwrap_or(Duration::MAX))
    }

    fn time_left(&self) -> Duration {
        let after_trigger =
            self.recorder.alarm.deadline().map(|time| Duration::from_nanos(time - self.origin));
        let end = self.args.duration.into_iter().chain(after_trigger).min();
        end.map_or(Duration::MAX, |end| end.saturating_sub(self.elapsed()))
    }

    fn poll_processes(&mut self) {
        let elapsed = self.elapsed().as_nanos() as u64;
        self.polling.iter_mut().for_each(|polling| polling.poll(elapsed, &self.target, &mut self.recorder));
    }

    fn take(&mut self, batch: Batch) {
        let mut degraded = 0;
        for (place, mut record) in batch.records.into_iter().enumerate() {
            if let Some(is_degraded) = self.sampler.accept(&mut record) {
                degraded += u64::from(is_degraded || batch.stripped.contains(&place));
                let exit = matches!(record.kind, RecordKind::Exit(task) if task.tid == task.pid);
                let (pid, time) = (record.task.pid, record.time);
                self.recorder.apply(record);
                if exit {
                    self.follow_if_detached(pid, time);
                }
            }
        }
        self.recorder.waiting.iter_mut().for_each(|waiting| waiting.reach(batch.horizon));
        self.recorder.replay.quality().degraded_samples += degraded;
        self.recorder.log_samples();
    }

    fn adapt_to_load(&mut self) {
        let others = |&pid: &u32| pid != std::process::id();
        let scope = || match self.target.scope() {
            None | Some(Scope::Processes(_)) => {
                Scope::Processes(self.recorder.replay.live_pids().filter(others).collect())
            }
            Some(scope) => scope,
        };
        let has_gap = self.sampler.adapt(self.clock.now(), scope).unwrap_or_else(|error| {
            self.recorder.note(format!("Sampling stopped early: {error:#}."));
            true
        });
        if has_gap {
            let now = self.elapsed().as_nanos() as u64;
            self.recorder.waiting.iter_mut().for_each(|waiting| waiting.threads.add_gap(now));
        }
    }
}
