//! One capture, from its first sample to its last.

mod facts;
mod naming;
mod polling;
mod recorder;
mod signals;
mod status;
mod subject;
mod waiting;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use self::polling::Polling;
use self::recorder::Recorder;
pub(crate) use self::signals::StopSignals;
use self::status::StatusLine;
pub(crate) use self::subject::Subject;
use crate::cli::CaptureArgs;
use crate::clock::Clock;
use crate::console;
use crate::dotnet::Census;
use crate::launch::Launched;
use crate::machine::ModuleFiles;
use crate::sampling::{Batch, Drain, Sampler, Scope};
use crate::spool::{self, Spool};
use crate::sys::{self, Limits};
use crate::targets::{self, Target};

/// Runtimes flush their events this often.
const TICK: Duration = Duration::from_millis(100);

/// With the time that a sample may wait for its method, this keeps what a kill can lose below a second.
const FLUSH_INTERVAL: Duration = Duration::from_millis(300);

/// How long the first sample waits for runtimes to list their methods.
const LISTING_PATIENCE: Duration = Duration::from_secs(3);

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
    let cannot_write =
        |error: io::Error| anyhow!("cannot write to {spool}: {error}. {}", spool::cure(&error));
    let recorder = Recorder::new(args, &sampler, spool).map_err(cannot_write)?;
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
    };
    session.prepare(cannot_write)?;
    session.begin(limits, cannot_write)?;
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
}

impl Session<'_> {
    /// Opens the events, and meets the processes that are running.
    fn prepare(&mut self, cannot_write: impl Fn(io::Error) -> anyhow::Error) -> Result<()> {
        let Some(scope) = self.target.scope() else { return Ok(()) };
        if matches!(self.target, Target::Processes(_))
            && let Some(denial) = self.target.pids().into_iter().find_map(targets::denial)
        {
            bail!(denial);
        }
        if let Some(polling) = &mut self.polling {
            Census::check(&self.target)?;
            polling.poll(0, &self.target, &mut self.recorder);
        } else {
            self.sampler.observe(&scope)?;
            self.target.pids().into_iter().for_each(|pid| self.recorder.discover(pid));
            if !matches!(self.target, Target::Everything) {
                self.target.pids().into_iter().for_each(|pid| self.recorder.watch(pid));
            }
        }
        let start = Instant::now();
        while self.recorder.runtimes.is_listing()
            && start.elapsed() < LISTING_PATIENCE
            && !self.signals.has_come()
        {
            self.recorder.hear_runtimes(0).map_err(&cannot_write)?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn begin(&mut self, limits: Limits, cannot_write: impl Fn(io::Error) -> anyhow::Error) -> Result<()> {
        self.origin = self.clock.now();
        self.recorder.begin(self.origin);
        self.recorder.flush(0).map_err(cannot_write)?;
        if matches!(self.target, Target::Command) {
            let (launched, event_folder) = Launched::start(self.args, limits, &mut self.sampler)?;
            self.polling.iter_mut().for_each(|polling| polling.census.command = Some(launched.pid()));
            (self.launched, self.recorder.runtimes.event_folder) = (Some(launched), event_folder);
        } else {
            self.sampler.enable()?;
            self.recorder.meet_threads();
        }
        let whom = &self.target;
        self.args.flight.plan().inspect(|flight| console::say(flight));
        console::say(match self.args.duration {
            Some(duration) => format!("Sampling {whom} for {} s.", duration.as_secs_f64()),
            None => format!("Sampling {whom}. Press Ctrl+C to stop."),
        });
        Ok(())
    }

    /// Returns what to tell of the reason to stop, if that was not the user's wish.
    fn run(&mut self) -> io::Result<Option<String>> {
        let status = StatusLine::new(self.launched.is_none());
        let (mut next_tick, mut next_flush) = (Duration::ZERO, FLUSH_INTERVAL);
        while let Some(batch) = self.drain.next_batch(self.time_left()) {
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
                if self.target.has_exited() {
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
        let mut degraded = batch.stripped;
        for mut record in batch.records {
            if let Some(is_degraded) = self.sampler.accept(&mut record) {
                degraded += u64::from(is_degraded);
                self.recorder.apply(record);
            }
        }
        self.recorder.waiting.iter_mut().for_each(|waiting| waiting.reach(batch.horizon));
        self.recorder.replay.quality().degraded_samples += degraded;
        self.recorder.log_samples();
    }

    fn adapt_to_load(&mut self) {
        let scope = || match self.target.scope() {
            None | Some(Scope::Processes(_)) => Scope::Processes(self.recorder.replay.live_pids().collect()),
            Some(scope) => scope,
        };
        self.sampler.pace_switch_stacks(self.clock.now(), scope);
        if self.sampler.should_fall_back() {
            if let Err(error) = self.sampler.fall_back(&scope()) {
                self.recorder.note(format!("Sampling stopped early: {error:#}."));
            }
            let now = self.elapsed().as_nanos() as u64;
            self.recorder.waiting.iter_mut().for_each(|waiting| waiting.threads.add_gap(now));
        }
    }

    fn end(mut self, outcome: io::Result<Option<String>>) -> Recorded {
        let shortage = facts::descriptor_note();
        let lost = self.sampler.disable();
        let duration = self.elapsed();
        let is_as_planned = self.time_left().is_zero() && !self.recorder.alarm.is_waiting();
        self.poll_processes();
        self.recorder.read_counters(duration.as_nanos() as u64, true);
        self.drain.stop();
        while let Some(batch) = self.drain.next_batch(Duration::MAX) {
            self.take(batch);
        }
        self.recorder.ask_runtimes_to_stop();
        if let Some(launched) = self.launched.as_mut().filter(|_| self.signals.is_ctrl_c()) {
            launched.allow_to_exit();
        }
        let settled = self.recorder.settle(duration.as_nanos() as u64);
        self.recorder.hear_triggers();
        let quality = self.recorder.replay.quality();
        quality.lost_samples = quality.lost_samples.max(lost);
        let quality = *quality;

        // After a failed write the files end in a torn row, past which nothing would be read.
        let flushed = self.recorder.flush(duration.as_nanos() as u64);
        let reason = outcome.and_then(|reason| settled.and(flushed).map(|()| reason)).unwrap_or_else(|error| {
            let (seconds, spool, cure) = (duration.as_secs_f64(), self.spool, spool::cure(&error));
            Some(format!("The capture ended after {seconds:.1} s, because {spool} could take no more: {error}. {cure}."))
        });
        let mut notes: Vec<_> =
            reason.into_iter().chain(self.launched.as_mut().map(Launched::outcome)).collect();
        notes.extend(self.sampler.notes(quality.lost_samples));
        notes.extend(facts::quality_notes(quality, self.args.sampling.plan()));
        notes.extend(self.polling.as_ref().map(|_| polling::NOTE.to_owned()));
        notes.extend(shortage.into_iter().chain(self.recorder.runtimes.note()));
        notes.extend(self.recorder.alarm.is_waiting().then(|| "No trigger fired.".to_owned()));
        let alive = self.recorder.replay.live_pids();
        let sequel = is_as_planned.then(|| Subject::after(self.target, self.launched, alive));
        Recorded { files: self.recorder.finish(), notes, sequel }
    }
}
