//! Turns the kernel's records into rows of the spool.

use std::io;
use std::sync::Arc;

use crossbeam_channel::Sender;
use perfbridge_linux::{LiveMachine, ModuleFiles};
use perfbridge_replay::{Change, Record, Replay, StackTop};
use perfbridge_trace::{Diagnostic, ProcessId, Trace};

use super::eviction::Eviction;
use super::facts;
use super::naming::Naming;
use super::thread_time::Waiting;
use crate::config::Config;
use crate::counters::Counters;
use crate::dotnet::{NameSource, Runtimes};
use crate::flight::Alarm;
use crate::generated::GeneratedCode;
use crate::names::{MemoryNames, Outcome};
use crate::notice::Notifier;
use crate::sampling::{SampleSource, ViewId};
use crate::spool::{Entry, Journal, SampleLog, Spool, Spooled, StackLimits};
use crate::targets::Denials;

pub(super) struct Recorder<'a> {
    pub(super) replay: Replay,
    pub(super) runtimes: Runtimes<'a>,
    pub(super) samples: SampleLog,
    pub(super) alarm: Alarm,
    pub(super) spool: &'a Spool,
    /// `None` if one archive holds the whole capture.
    pub(super) eviction: Option<Eviction<'a>>,
    limits: StackLimits,
    /// The capture's start on the collector's clock.
    origin: u64,
    pub(super) machine: LiveMachine,
    generated: GeneratedCode<'a>,
    names: MemoryNames<'a>,
    /// No records tell of new mappings.
    is_polling: bool,
    pub(super) journal: Journal,
    pub(super) naming: Naming,
    counters: Counters,
    pub(super) waiting: Option<Waiting>,
    denials: Denials,
    stack_tops: Sender<StackTop>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(
        config: &Config,
        notifier: &Notifier,
        source: &dyn SampleSource,
        spool: &'a Spool,
    ) -> io::Result<Self> {
        let machine = LiveMachine::default();
        let mut replay = Replay::new(facts::capture(), facts::replay_settings());
        replay.trace.views = source.views();
        let (flight, mut journal) = (config.flight.clone(), Journal::create(spool)?);
        if let Some(flight) = &flight {
            journal.add(&Entry::KeepLast(flight.window.as_nanos().try_into().unwrap_or(u64::MAX)));
        }
        if config.embed_source {
            journal.add(&Entry::EmbedSource);
        }
        Ok(Self {
            waiting: config.plan.thread_time.then(|| Waiting::new(&mut replay)),
            replay,
            runtimes: Runtimes::new(spool, config, notifier.clone()),
            spool,
            eviction: Eviction::new(spool, config),
            limits: StackLimits { copy: config.plan.stack_size, chain: facts::max_chain() },
            counters: Counters::new(config.counter_interval, config.window()),
            alarm: Alarm::new(flight, notifier.clone()),
            origin: 0,
            samples: SampleLog::create(spool)?,
            generated: GeneratedCode::new(spool),
            names: MemoryNames::new(spool, config),
            is_polling: !config.uses_perf(),
            journal,
            naming: Naming::start(Arc::clone(&machine.files))?,
            denials: Denials::default(),
            stack_tops: source.stack_tops(),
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
        self.runtimes.begin();
        let trace = &mut self.replay.trace;
        trace.captures[Trace::only_capture()].started_at = perfbridge_linux::clock::wall_clock();
        let capture = trace.captures[Trace::only_capture()].clone();
        self.journal.add(&Entry::Start { capture, origin, views: trace.views.clone(), limits: self.limits });
    }

    pub(super) fn apply(&mut self, record: Record) {
        match &mut self.waiting {
            Some(waiting) => waiting.threads.apply(record, &mut self.replay, &mut self.machine),
            None => self.replay.apply(record, &mut self.machine),
        }
        // A change names its process by pid, which holds only until the next record.
        self.follow_changes();
    }

    pub(super) fn note(&mut self, diagnostic: Diagnostic) {
        self.journal.add(&Entry::Diagnostic(diagnostic));
    }

    /// Reads what runtimes have reported by `now`, and walks the samples that waited for it.
    pub(super) fn poll_events(&mut self, now: u64) -> io::Result<()> {
        self.poll_memory(false)?;
        self.runtimes.poll(&mut self.replay, &mut self.journal)?;
        self.generated.poll(false, &mut self.replay, &mut self.journal)?;
        self.replay.retry_waiting(now, &mut self.machine);
        self.follow_changes();
        Ok(())
    }

    /// Starts to name the process's managed code, if it has any. `is_dotnet` says that it surely has the runtime.
    pub(super) fn add_runtime(&mut self, pid: u32, is_dotnet: bool) {
        match self.names.add(pid, is_dotnet, (&mut self.replay, &mut self.machine), &mut self.journal) {
            Outcome::NeedsNoEvents => self.runtimes.add(pid, NameSource::Memory, &mut self.replay),
            Outcome::NeedsEvents => self.runtimes.add(pid, NameSource::Events, &mut self.replay),
            Outcome::NoRuntime => {}
        }
    }

    /// Reads from runtimes' memory what must be read before it is sampled, or before its process exits.
    pub(super) fn poll_memory(&mut self, is_last: bool) -> io::Result<()> {
        for pid in self.names.poll(is_last, (&self.replay, &mut self.machine), &mut self.journal)? {
            self.runtimes.add(pid, NameSource::Events, &mut self.replay);
        }
        for (pid, process) in Vec::from_iter(self.names.listed()) {
            if self.is_polling {
                self.replay.refresh(pid, &mut self.machine);
            }
            // The process may end too suddenly to be looked at then.
            if self.replay.has_gained_assemblies(process, &mut self.machine) {
                self.log_assemblies(process);
            }
        }
        Ok(())
    }

    /// Whether some runtime's methods will be known in a moment, which the first samples had better wait for.
    pub(super) fn awaits_names(&mut self) -> bool {
        self.names.is_in_doubt(&mut self.machine) || self.runtimes.is_starting()
    }

    /// Whether some code may be gone within moments, so that samples should be walked without delay.
    pub(super) fn wants_prompt_samples(&self) -> bool {
        self.names.wants_prompt_samples()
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

    /// Logs the counters of each process with a row, if they are due or the capture is over.
    pub(super) fn read_counters(&mut self, elapsed: u64, is_last: bool) {
        if is_last || self.counters.is_due(elapsed) {
            let readings = self.counters.read(elapsed, self.replay.live_rows(), is_last);
            self.alarm.check_readings(
                &readings,
                |process| self.runtimes.is_contacted(process),
                (&self.replay.trace, self.origin),
                &mut self.journal,
            );
            self.journal.add(&Entry::Readings(readings));
        }
    }

    /// Acts on the triggers that runtimes' events have fired.
    pub(super) fn poll_triggers(&mut self) {
        for (process, fired) in self.runtimes.fired() {
            self.alarm.raise(fired, process, (&self.replay.trace, self.origin), &mut self.journal);
        }
    }

    /// Moves the samples whose stacks are final to the log.
    pub(super) fn log_samples(&mut self) {
        while let Some(walked) = self.replay.next_sample() {
            let Some(walked) = Waiting::take(self.waiting.as_mut(), walked) else { continue };
            let Some(view) = ViewId::of_tag(walked.event) else { continue };
            let weight = walked.period.unwrap_or(0);
            let sample = Spooled {
                cpu: walked.cpu,
                is_degraded: walked.is_degraded,
                is_truncated: walked.is_truncated,
                ..Spooled::new(view.index(), walked.time, weight, walked.thread)
            };
            self.samples.add(sample, walked.frames, &self.replay.trace);
        }
        if let Some(waiting) = &mut self.waiting {
            waiting.log(&self.replay, &mut self.samples);
        }
    }

    /// Notes the counts of what has fallen short up to `duration`.
    pub(super) fn log_progress(&mut self, duration: u64) {
        self.journal.add(&Entry::Progress { duration, quality: *self.replay.quality() });
    }

    /// Puts everything so far where it outlives the collector.
    pub(super) fn flush(&mut self, duration: u64) -> io::Result<()> {
        self.follow_changes();
        self.log_samples();
        self.naming.collect(&mut self.replay.trace, &mut self.samples.tables);
        self.naming.ask(&self.replay.trace);
        self.log_progress(duration);
        self.journal.flush()?;
        self.samples.flush()
    }

    pub(super) fn ask_runtimes_to_stop(&mut self) {
        self.runtimes.ask_to_stop(&mut self.replay, &mut self.journal);
    }

    /// Reads the events that remain after the last sample.
    pub(super) fn settle(&mut self, duration: u64) -> io::Result<()> {
        let listed = self.poll_memory(true);
        let heard = listed.and(self.runtimes.finish(&mut self.replay, &mut self.journal));
        self.replay.stop_waiting(None, &mut self.machine);
        self.log_samples();
        if let Some(waiting) = &mut self.waiting {
            waiting.threads.finish(duration);
        }
        self.follow_changes();
        heard.and(self.generated.poll(true, &mut self.replay, &mut self.journal))
    }

    /// The files of the modules that were sampled, still open.
    pub(super) fn finish(self) -> Arc<ModuleFiles> {
        self.naming.finish();
        self.machine.files
    }

    /// Notes where the process has its precompiled code, if its events refer to that and it gives no rundown now.
    pub(super) fn log_assemblies(&mut self, process: ProcessId) {
        if self.runtimes.needs_assemblies(process) {
            let mapped = self.replay.assemblies(process, &mut self.machine).into_iter();
            let mapped = mapped
                .map(|(range, module, first)| (range, self.replay.trace.modules[module].clone(), first));
            self.journal.add(&Entry::Assemblies(process, mapped.collect()));
        }
    }

    pub(super) fn follow_changes(&mut self) {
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
                self.denials.note(id, process).into_iter().for_each(|note| self.note(note));
                if has_ended {
                    self.log_assemblies(id);
                }
            }
            Change::Thread(id) => self.journal.add(&Entry::Thread(id, replay.trace.threads[id].clone())),
            Change::ModuleOpened(id, file) => self.machine.files.add_binary(&replay.trace.modules[id], file),
            Change::LoadedDotnet(pid) => self.add_runtime(pid, true),
            // A single-file app without W^X gives no other sign of being .NET.
            Change::MappedGeneratedCode(pid) => self.add_runtime(pid, false),
            Change::MappedJitDump(pid, mapping) => {
                self.generated.add_jitdump(pid, &mapping, replay, &mut self.machine)
            }
            // After the last record nobody listens.
            Change::StackTop(top) => _ = self.stack_tops.send(top),
            Change::RanGeneratedCode(pid) => self.generated.seek_perf_map(pid, replay, &mut self.machine),
        }
    }
}
