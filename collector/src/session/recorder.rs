//! Turns the kernel's records into rows of the spool.

use std::io;
use std::sync::Arc;

use crossbeam_channel::Sender;
use perfbridge_replay::{Change, Record, Replay, StackTop};
use perfbridge_trace::{Trace, Unit, ViewKind};

use super::facts;
use super::naming::Naming;
use super::waiting::Waiting;
use crate::cli::CaptureArgs;
use crate::counters::Counters;
use crate::dotnet::Runtimes;
use crate::flight::{Alarm, Sweeper};
use crate::generated::GeneratedCode;
use crate::machine::{LiveMachine, ModuleFiles};
use crate::sampling::{Drain, Sampler};
use crate::spool::{Entry, Journal, SampleLog, Spool, Spooled};
use crate::targets::Denials;

pub(super) struct Recorder<'a> {
    pub(super) replay: Replay,
    pub(super) runtimes: Runtimes<'a>,
    pub(super) samples: SampleLog,
    pub(super) alarm: Alarm,
    sweeper: Option<Sweeper<'a>>,
    /// The capture's start on the collector's clock.
    origin: u64,
    machine: LiveMachine,
    generated: GeneratedCode<'a>,
    journal: Journal,
    naming: Naming,
    counters: Counters,
    pub(super) waiting: Option<Waiting>,
    denials: Denials,
    stack_tops: Sender<StackTop>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        args: &CaptureArgs,
        sampler: &Sampler,
        drain: &Drain,
        spool: &'a Spool,
    ) -> io::Result<Self> {
        let machine = LiveMachine::default();
        let mut replay = Replay::new(facts::capture(), facts::replay_settings());
        if args.sampling.uses_perf() {
            sampler.views().for_each(|(kind, unit)| _ = replay.trace.view_mut(kind, unit));
            replay.trace.view_mut(ViewKind::Cpu, Unit::Nanoseconds).period =
                Some(args.sampling.plan().period);
        } else {
            replay.trace.view_mut(ViewKind::WallClock, Unit::Nanoseconds);
        }
        let (flight, mut journal) = (args.flight.plan(), Journal::create(spool)?);
        if let Some(flight) = &flight {
            journal.add(&Entry::KeepLast(flight.window.as_nanos().try_into().unwrap_or(u64::MAX)));
        }
        Ok(Self {
            waiting: args.sampling.plan().thread_time.then(|| Waiting::new(&mut replay)),
            replay,
            runtimes: Runtimes::new(spool, args),
            sweeper: flight.as_ref().map(|flight| Sweeper::new(spool, flight)),
            counters: Counters::new(flight.as_ref().map(|flight| flight.window)),
            alarm: Alarm::new(flight),
            origin: 0,
            samples: SampleLog::create(spool)?,
            generated: GeneratedCode::new(spool),
            journal,
            naming: Naming::start(spool, Arc::clone(&machine.files))?,
            denials: Denials::default(),
            stack_tops: drain.stack_tops(),
            machine,
        })
    }

    /// Meets a process that is already running.
    pub(super) fn discover(&mut self, pid: u32) {
        self.replay.discover(pid, &mut self.machine);
        self.follow_changes();
    }

    /// Meets a process afresh that was taken to have ended at `time`.
    pub(super) fn rediscover(&mut self, pid: u32, time: u64) {
        self.replay.rediscover(pid, time, &mut self.machine);
        self.follow_changes();
    }

    /// Records start to flow at `origin`, on the collector's clock.
    pub(super) fn begin(&mut self, origin: u64) {
        self.origin = origin;
        self.replay.begin(origin);
        let trace = &mut self.replay.trace;
        trace.captures[Trace::only_capture()].started_at = crate::clock::wall_clock();
        let capture = trace.captures[Trace::only_capture()].clone();
        self.journal.add(&Entry::Start { capture, origin, views: trace.views.clone() });
    }

    pub(super) fn apply(&mut self, record: Record) {
        match &mut self.waiting {
            Some(waiting) => waiting.threads.apply(record, &mut self.replay, &mut self.machine),
            None => self.replay.apply(record, &mut self.machine),
        }
        // A change names its process by pid, which holds only until the next record.
        self.follow_changes();
    }

    pub(super) fn note(&mut self, note: String) {
        self.journal.add(&Entry::Note(note));
    }

    /// Reads what runtimes have reported by `now`, and walks the samples that waited for it.
    pub(super) fn hear_runtimes(&mut self, now: u64) -> io::Result<()> {
        self.runtimes.poll(&mut self.replay, &mut self.journal)?;
        self.generated.poll(false, &mut self.replay, &mut self.journal)?;
        self.replay.retry_waiting(now, &mut self.machine);
        Ok(())
    }

    /// For thread time, lists the threads, of which no record may ever tell. The events must be on by now.
    pub(super) fn meet_threads(&mut self) {
        if let Some(waiting) = &mut self.waiting {
            waiting.begin(&mut self.replay, &mut self.machine);
            self.follow_changes();
        }
    }

    /// For thread time, gives a stack to the waits that have none.
    pub(super) fn look_at_sleepers(&mut self) {
        if let Some(waiting) = &mut self.waiting {
            waiting.look_at_sleepers(&mut self.replay, &mut self.machine);
            self.follow_changes();
        }
    }

    /// Has the process's counters read even if it is never sampled.
    pub(super) fn watch(&mut self, pid: u32) {
        self.replay.process_row(pid);
    }

    /// For a capture without records: these are the process's threads now, and with none it has ended.
    pub(super) fn set_threads(&mut self, elapsed: u64, pid: u32, tids: &[u32]) {
        self.replay.set_threads(elapsed, pid, tids, &mut self.machine);
        self.follow_changes();
    }

    /// Logs the counters of each process with a row, if a second has passed or the capture is over.
    pub(super) fn read_counters(&mut self, elapsed: u64, is_last: bool) {
        if is_last || self.counters.is_due(elapsed) {
            let readings = self.counters.read(elapsed, self.replay.live_rows(), is_last);
            self.alarm.check_readings(&readings, (&self.replay.trace, self.origin), &mut self.journal);
            self.journal.add(&Entry::Readings(readings));
        }
    }

    /// Heeds the triggers that runtimes' events have fired.
    pub(super) fn hear_triggers(&mut self) {
        for (process, fired) in self.runtimes.fired() {
            self.alarm.raise(fired, process, (&self.replay.trace, self.origin), &mut self.journal);
        }
    }

    /// Just after a flush: forgets what a flight recorder no longer needs.
    pub(super) fn sweep(&mut self, elapsed: u64) -> io::Result<()> {
        if let Some(sweeper) = &mut self.sweeper
            && let Some((horizon, gone)) =
                sweeper.sweep(elapsed, &self.replay.trace, &mut self.journal, &mut self.samples)?
        {
            gone.into_iter().for_each(|process| self.runtimes.forget(process));
            self.replay.release_rows(horizon, &mut self.machine);
            self.follow_changes();
        }
        Ok(())
    }

    /// Moves the samples whose stacks are final to the log.
    pub(super) fn log_samples(&mut self) {
        while let Some(walked) = self.replay.next_sample() {
            let Some(walked) = Waiting::take(self.waiting.as_mut(), walked) else { continue };
            let weight = walked.period.unwrap_or(0);
            let sample = Spooled {
                view: walked.event as u8,
                time: walked.time,
                weight,
                thread: walked.thread,
                cpu: walked.cpu,
                stack_time: None,
            };
            self.samples.add(sample, walked.frames);
        }
        if let Some(waiting) = &mut self.waiting {
            waiting.log(&self.replay, &mut self.samples);
        }
    }

    /// Puts everything so far where it outlives the collector.
    pub(super) fn flush(&mut self, duration: u64) -> io::Result<()> {
        self.follow_changes();
        self.log_samples();
        self.naming.catch_up(&self.replay.trace);
        self.journal.add(&Entry::Progress { duration, quality: *self.replay.quality() });
        self.journal.flush(&self.replay.trace)?;
        self.samples.flush()
    }

    pub(super) fn ask_runtimes_to_stop(&mut self) {
        self.runtimes.ask_to_stop(&mut self.replay, &mut self.journal);
    }

    /// Takes the runtimes' last words, after the last record.
    pub(super) fn settle(&mut self, duration: u64) -> io::Result<()> {
        let heard = self.runtimes.finish(&mut self.replay, &mut self.journal);
        self.replay.stop_waiting(None, &mut self.machine);
        self.log_samples();
        self.waiting.iter_mut().for_each(|waiting| waiting.threads.finish(duration));
        self.follow_changes();
        heard.and(self.generated.poll(true, &mut self.replay, &mut self.journal))
    }

    /// The files of the modules that were sampled, still open.
    pub(super) fn finish(self) -> Arc<ModuleFiles> {
        self.naming.finish();
        self.machine.files
    }

    fn follow_changes(&mut self) {
        while !self.replay.changes.is_empty() {
            std::mem::take(&mut self.replay.changes).into_iter().for_each(|change| self.follow(change));
        }
    }

    fn follow(&mut self, change: Change) {
        let replay = &mut self.replay;
        match change {
            Change::Process(id) => {
                let process = &replay.trace.processes[id];
                self.journal.add(&Entry::Process(id, process.clone()));
                let has_ended = process.end.is_some();
                self.denials.note(process).into_iter().for_each(|note| self.note(note));
                if has_ended && self.runtimes.takes_stacks(id) {
                    self.journal.add(&Entry::Assemblies(id, self.replay.assemblies(id, &mut self.machine)));
                }
            }
            Change::Thread(id) => self.journal.add(&Entry::Thread(id, replay.trace.threads[id].clone())),
            Change::ModuleOpened(id, file) => self.machine.files.add_binary(&replay.trace.modules[id], file),
            Change::LoadedDotnet(pid) => self.runtimes.add(pid, replay),
            Change::MappedJitDump(pid, mapping) => {
                self.generated.add_jitdump(pid, &mapping, replay, &mut self.machine)
            }
            // After the last record nobody listens.
            Change::StackTop(top) => _ = self.stack_tops.send(top),
            Change::RanGeneratedCode(pid) => {
                self.runtimes.consider(pid, replay);
                self.generated.seek_perf_map(pid, replay, &mut self.machine);
            }
        }
    }
}
