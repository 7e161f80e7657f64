//! What an engine does before its first sample.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use perfbridge_linux::access;
use perfbridge_linux::clock::Clock;
use perfbridge_linux::sys::{self, Limits, RaisedPriority};

use super::delivery::Delivery;
use super::polling::Polling;
use super::recorder::Recorder;
use super::timing::{Pace, RUNDOWN_TIMEOUT};
use super::{Engine, Schedule, StopSignals};
use crate::chunk::Sink;
use crate::config::{Config, SamplerKind};
use crate::dotnet::Census;
use crate::launch::Launched;
use crate::notice::{Notice, Notifier};
use crate::sampling::{PerfSource, RuntimeSource, SampleSource};
use crate::spool::Spool;
use crate::targets::Target;

impl<'a> Engine<'a> {
    /// Starts to sample `target` into `spool`. If that fails, nothing in the spool is worth keeping.
    pub fn start(
        config: &'a Config,
        target: Target,
        spool: &'a Spool,
        sink: Box<dyn Sink>,
        signals: &'a StopSignals,
        notifier: &'a Notifier,
    ) -> Result<Self> {
        Self::with_source(config, target, spool, sink, signals, notifier, || {
            Ok(match config.sampler {
                SamplerKind::Perf => Box::new(PerfSource::new(config.plan)?),
                SamplerKind::Runtime => Box::new(RuntimeSource::default()),
            })
        })
    }

    /// The same with the source that `open_source` gives, once the process's limits have been raised for it.
    pub fn with_source(
        config: &'a Config,
        target: Target,
        spool: &'a Spool,
        sink: Box<dyn Sink>,
        signals: &'a StopSignals,
        notifier: &'a Notifier,
        open_source: impl FnOnce() -> Result<Box<dyn SampleSource>>,
    ) -> Result<Self> {
        let limits = Limits::raise();
        sys::keep_freed_memory();
        let source = open_source()?;
        let recorder =
            Recorder::new(config, notifier, &*source, spool).map_err(|error| spool.explain(&error))?;
        let mut engine = Self {
            config,
            notifier,
            signals,
            target,
            spool,
            source,
            recorder,
            delivery: Delivery::start(sink).context("cannot start a thread")?,
            launched: None,
            polling: (!config.uses_perf()).then(Polling::default),
            clock: Clock::new(),
            origin: 0,
            reached: 0,
            pace: Pace::of(config),
            schedule: Schedule::default(),
            chunk_number: 1,
            chunk_start: 0,
            chunk_durations: 1,
            ended: VecDeque::new(),
            ending: None,
            detached_note: None,
        };
        // On a busy machine, the first samples would overflow the rings before `run`. A command must not inherit it.
        let _priority = (!matches!(engine.target, Target::Command)).then(RaisedPriority::for_this_thread);
        engine.prepare()?;
        engine.begin(limits)?;
        Ok(engine)
    }

    /// Opens the events, and meets the processes that are running.
    fn prepare(&mut self) -> Result<()> {
        let Some(scope) = self.target.scope() else { return Ok(()) };
        if matches!(self.target, Target::Processes(_))
            && let Some(denial) = self.target.pids().into_iter().find_map(access::denial)
        {
            bail!(denial);
        }
        if let Some(polling) = &mut self.polling {
            Census::check(&self.target, self.notifier)?;
            polling.poll(0, &self.target, &mut self.recorder);
        } else {
            self.source.observe(&scope)?;
            self.target.pids().into_iter().for_each(|pid| self.recorder.discover(pid));
            if !matches!(self.target, Target::Everything) {
                self.target.pids().into_iter().for_each(|pid| self.recorder.watch(pid));
            }
        }
        let start = Instant::now();
        while self.recorder.awaits_names() && start.elapsed() < RUNDOWN_TIMEOUT && !self.signals.has_come() {
            self.recorder.poll_events(0).map_err(|error| self.spool.explain(&error))?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn begin(&mut self, limits: Limits) -> Result<()> {
        self.source.set_prompt(self.recorder.wants_prompt_samples());
        self.origin = self.clock.now();
        self.recorder.begin(self.origin);
        self.recorder.flush(0).map_err(|error| self.spool.explain(&error))?;
        if matches!(self.target, Target::Command) {
            let launched = Launched::start(self.config, limits, &mut *self.source)?;
            if let Some(polling) = &mut self.polling {
                polling.census.command = Some(launched.pid());
            }
            self.launched = Some(launched);
        } else {
            self.source.start()?;
            self.recorder.meet_threads();
            // What the target does once it is told that sampling has begun must show as a change.
            self.recorder.read_counters(self.elapsed(), false);
        }
        self.schedule.stream_bytes = self.spool.size_of_streams();
        self.notifier.send(Notice::Started(self.target.to_string()));
        Ok(())
    }
}
