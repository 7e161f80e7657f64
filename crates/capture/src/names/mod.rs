//! Decides for each .NET process where its JIT names come from, and keeps the readers of memory going.

mod list_file;

use std::io;
use std::time::Duration;

use perfbridge_clr::Topic;
use perfbridge_clr::memory::AttachError;
use perfbridge_linux::clock::Clock;
use perfbridge_linux::{LiveMachine, proc};
use perfbridge_replay::{CodeSource, PromptDeadline, Replay};
use perfbridge_trace::{Diagnostic, ProcessId};

use self::list_file::ListFile;
use crate::config::{Config, Names};
use crate::spool::{Entry, Journal, Spool};

/// Nothing can be read after a process exits, and many programs end within this time.
const YOUNG_AGE: Duration = Duration::from_secs(2);

/// What became of a process that may be .NET.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// It is not to be asked for its methods.
    NeedsNoEvents,
    /// Only its runtime's events can name its methods.
    NeedsEvents,
    /// No runtime was found in it.
    NoRuntime,
}

pub(crate) struct MemoryNames<'a> {
    spool: &'a Spool,
    choice: Names,
    /// Events will refer to methods or assemblies.
    needs_listings: bool,
    retention: Option<Duration>,
    followed: Vec<Followed>,
    clock: Clock,
    /// Until then some process is young, or frees its code soon.
    prompt: PromptDeadline,
}

struct Followed {
    pid: u32,
    process: ProcessId,
    listing: Option<ListFile>,
}

impl<'a> MemoryNames<'a> {
    pub(crate) fn new(spool: &'a Spool, config: &Config) -> Self {
        let selection = config.selection();
        let names = Self {
            spool,
            choice: config.names,
            needs_listings: selection.needs_assemblies() || selection.topics.contains(&Topic::Jit),
            retention: config.retention(),
            followed: Vec::new(),
            clock: Clock::new(),
            prompt: PromptDeadline::default(),
        };
        if config.launch.is_some() {
            names.follow_youth(Duration::ZERO);
        }
        names
    }

    /// Has samples come promptly for as long as a process of this age is young.
    fn follow_youth(&self, age: Duration) {
        self.prompt.extend_to(self.clock.now() + YOUNG_AGE.saturating_sub(age).as_nanos() as u64);
    }

    /// Starts to read a process. `is_dotnet` says that it has mapped what only the runtime maps.
    pub(crate) fn add(
        &mut self,
        pid: u32,
        is_dotnet: bool,
        (replay, machine): (&mut Replay, &mut LiveMachine),
        journal: &mut Journal,
    ) -> Outcome {
        if machine.memory_source(pid).is_some() {
            return Outcome::NeedsNoEvents;
        }
        let runtime = machine.find_runtime(pid);
        let is_known = runtime.is_some() || is_dotnet;
        let Some(process) = is_known.then(|| replay.process_row(pid)).flatten() else {
            return Outcome::NoRuntime;
        };
        if let Some(version) = runtime.as_ref().and_then(|runtime| runtime.version.clone()) {
            replay.set_runtime(process, version);
        }
        if self.choice == Names::Events {
            return Outcome::NeedsEvents;
        }
        let Some(runtime) = runtime else {
            return self.give_up(pid, process, AttachError::Unreadable, journal);
        };
        let mut source = runtime.into_source(self.prompt.clone());
        source.poll();
        if let Some(error) = source.acknowledge_failure() {
            return self.give_up(pid, process, error, journal);
        }
        let listing = self.needs_listings.then(|| ListFile::new(pid));
        self.followed.push(Followed { pid, process, listing });
        machine.set_memory_source(pid, Some(source));
        self.follow_youth(proc::stat(pid).map_or(YOUNG_AGE, |stat| proc::age(&stat)));
        Outcome::NeedsNoEvents
    }

    /// Whether some code may be gone within moments, so that samples should be walked without delay.
    pub(crate) fn wants_prompt_samples(&self) -> bool {
        self.prompt.is_ahead(self.clock.now())
    }

    /// Whether some process may yet turn out to need events.
    pub(crate) fn is_in_doubt(&self, machine: &mut LiveMachine) -> bool {
        self.followed
            .iter()
            .any(|it| machine.memory_source(it.pid).is_some_and(|source| source.is_in_doubt()))
    }

    /// The processes whose methods are being listed.
    pub(crate) fn listed(&self) -> impl Iterator<Item = (u32, ProcessId)> {
        self.followed.iter().filter(|followed| followed.listing.is_some()).map(|it| (it.pid, it.process))
    }

    /// Does each reader's periodic work. Returns the pids that have turned out to need events after all.
    pub(crate) fn poll(
        &mut self,
        is_last: bool,
        (replay, machine): (&Replay, &mut LiveMachine),
        journal: &mut Journal,
    ) -> io::Result<Vec<u32>> {
        let mut failed = Vec::new();
        let mut written = Ok(());
        self.followed.retain_mut(|followed| {
            let Followed { pid, process, .. } = *followed;
            // After an `exec` the pid's source is that of the next program.
            let is_alive = replay.trace.processes[process].end.is_none();
            let Some(source) = machine.memory_source(pid).filter(|_| is_alive) else { return false };
            source.poll();
            if let Some(listing) = followed.listing.as_mut().filter(|_| written.is_ok()) {
                written = listing.extend(source, is_last, process, (self.spool, self.retention), journal);
            }
            for withdrawal in source.take_withdrawals() {
                journal.add(&Entry::Withdrawal(process, withdrawal));
            }
            let failure = source.acknowledge_failure();
            failed.extend(failure.map(|error| (pid, process, error)));
            failure.is_none()
        });
        failed.retain(|&(pid, process, error)| {
            self.give_up(pid, process, error, journal) == Outcome::NeedsEvents
        });
        written.map(|()| failed.into_iter().map(|(pid, ..)| pid).collect())
    }

    fn give_up(&self, pid: u32, process: ProcessId, error: AttachError, journal: &mut Journal) -> Outcome {
        if !proc::has_memory(pid) {
            journal.add(&Entry::Unnamed(process, "it exited before its memory could be read".to_owned()));
            return Outcome::NeedsNoEvents;
        }
        if self.choice == Names::Memory {
            journal.add(&Entry::Unnamed(process, format!("{error}. `--names auto` would ask its runtime")));
            return Outcome::NeedsNoEvents;
        }
        let message = format!(
            "Process {pid} is asked for its methods through its diagnostics socket, because {error}. \
             `--names memory` never asks."
        );
        journal.add(&Entry::Diagnostic(Diagnostic::note("names-from-events", message).about(process)));
        Outcome::NeedsEvents
    }
}
