//! What a session does before its first sample.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::Session;
use crate::console;
use crate::dotnet::Census;
use crate::launch::Launched;
use crate::sys::Limits;
use crate::targets::{self, Target};

/// How long the first sample waits for runtimes to list their methods.
const LISTING_PATIENCE: Duration = Duration::from_secs(3);

impl Session<'_> {
    /// Opens the events, and meets the processes that are running.
    pub(super) fn prepare(&mut self) -> Result<()> {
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
            self.recorder.hear_runtimes(0).map_err(|error| self.spool.explain(&error))?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    pub(super) fn begin(&mut self, limits: Limits) -> Result<()> {
        self.origin = self.clock.now();
        self.recorder.begin(self.origin);
        self.recorder.flush(0).map_err(|error| self.spool.explain(&error))?;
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
}
