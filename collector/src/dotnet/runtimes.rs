//! The .NET processes of a capture: gets their events into the spool, and their methods to the unwinder.

use std::io;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use perfbridge_replay::{Awaited, Replay};
use perfbridge_trace::ProcessId;
use rustc_hash::FxHashSet;

use super::Selection;
use super::ipc::Rundown;
use super::relay::{Destination, Order, Relay, Report};
use super::runtime::{Link, Runtime};
use super::socket::DiagnosticSocket;
use crate::cli::CaptureArgs;
use crate::flight::{Fired, Flight};
use crate::launch::EventFolder;
use crate::spool::{Entry, Journal, Spool};

/// A launched runtime that has made no file by then never will, and is asked through its socket.
const FILE_PATIENCE: Duration = Duration::from_millis(500);

/// How much of one stream is parsed before samples get their turn again.
const BYTES_PER_POLL: u64 = 4 << 20;

pub(crate) struct Runtimes<'a> {
    spool: &'a Spool,
    enable_perf_map: bool,
    force_rundown: bool,
    selection: Selection,
    flight: Option<Flight>,
    /// Where the children of a launched command write their events.
    pub(crate) event_folder: Option<EventFolder>,
    met: FxHashSet<ProcessId>,
    has_met_any: bool,
    followed: Vec<Runtime>,
    reporter: Sender<(ProcessId, Report)>,
    reports: Receiver<(ProcessId, Report)>,
    fired: Vec<(ProcessId, Fired)>,
}

impl<'a> Runtimes<'a> {
    pub(crate) fn new(spool: &'a Spool, args: &CaptureArgs) -> Self {
        let (reporter, reports) = crossbeam_channel::unbounded();
        Self {
            spool,
            enable_perf_map: args.enable_perf_map,
            force_rundown: args.force_rundown,
            selection: args.selection(),
            flight: args.flight.plan(),
            event_folder: None,
            met: FxHashSet::default(),
            has_met_any: false,
            followed: Vec::new(),
            reporter,
            reports,
            fired: Vec::new(),
        }
    }

    /// The process has the runtime.
    pub(crate) fn add(&mut self, pid: u32, replay: &mut Replay) {
        if let Some(process) = replay.process_row(pid).filter(|&process| self.met.insert(process)) {
            replay.expect_methods(process, Awaited::All);
            self.followed.push(Runtime::new(pid, process));
            self.has_met_any = true;
        }
    }

    /// The process generates code. A single-file app without W^X gives no other sign of being .NET.
    pub(crate) fn consider(&mut self, pid: u32, replay: &mut Replay) {
        let is_new = replay.process_row(pid).is_some_and(|process| !self.met.contains(&process));
        if is_new && DiagnosticSocket::find(pid).is_some() {
            self.add(pid, replay);
        }
    }

    /// Whether the process's runtime takes stacks of its own, whose frames no walk has met.
    pub(crate) fn takes_stacks(&self, process: ProcessId) -> bool {
        self.selection.needs_stacks() && self.met.contains(&process)
    }

    /// The process ended long ago, and its row may go to another.
    pub(crate) fn forget(&mut self, process: ProcessId) {
        self.met.remove(&process);
    }

    /// Whether a runtime is listing its methods, which the first samples had better wait for.
    pub(crate) fn is_listing(&self) -> bool {
        self.followed.iter().any(|runtime| runtime.awaited == Awaited::All)
    }

    /// The triggers that runtimes' events have fired since the last call.
    pub(crate) fn fired(&mut self) -> Vec<(ProcessId, Fired)> {
        std::mem::take(&mut self.fired)
    }

    /// Says so if events were selected in vain, or begin later than the command.
    pub(crate) fn note(&self) -> Option<String> {
        if !self.has_met_any && !self.selection.is_empty() {
            return Some(
                "No .NET process answered among the targets, so there are no runtime events.".to_owned(),
            );
        }
        self.event_folder.as_ref().filter(|folder| folder.leaves_events_out).map(|_| {
            "Runtime events other than jit begin about 0.3 s after each runtime starts. To have them all, use \
             `collect` without --duration."
                .to_owned()
        })
    }

    /// Connects to new runtimes, reads what the others have written, and lets go of those that have ended.
    pub(crate) fn poll(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        self.hear_relays(journal);
        let mut followed = std::mem::take(&mut self.followed);
        let result = followed.iter_mut().try_for_each(|runtime| {
            let has_ended = replay.trace.processes[runtime.process].end.is_some();
            self.connect(runtime, has_ended, journal)?;
            if has_ended
                || runtime.link == Link::Socket && runtime.relay.as_mut().is_none_or(Relay::has_exited)
            {
                return runtime.close(replay, journal);
            }
            runtime.read(BYTES_PER_POLL, replay)?;
            runtime.mend_listing(self.spool, journal)?;
            self.flight
                .iter()
                .try_for_each(|flight| runtime.renew_listing(flight.retention(), self.spool, journal))
        });
        followed.retain(|runtime| runtime.link != Link::Closed);
        self.followed = followed;
        result
    }

    fn hear_relays(&mut self, journal: &mut Journal) {
        for (process, report) in self.reports.try_iter() {
            match (report, self.followed.iter_mut().find(|runtime| runtime.process == process)) {
                (Report::Fired(trigger), _) => self.fired.push((process, trigger)),
                (Report::Unlisted, Some(runtime)) => runtime.go_unlisted(journal),
                _ => {}
            }
        }
    }

    /// Has every session stopped, after another rundown wherever methods went unreported.
    pub(crate) fn ask_to_stop(&mut self, replay: &mut Replay, journal: &mut Journal) {
        self.hear_relays(journal);
        for runtime in &mut self.followed {
            let has_gaps = runtime.lost_events > 0 || replay.has_unexplained_code(runtime.process);
            if has_gaps && runtime.awaited != Awaited::All && runtime.link == Link::Socket {
                // A full disk is reported by the writes that follow.
                let _ = runtime.ask_for_rundown(Rundown::Full, self.spool, journal);
            }
            runtime.is_watched = false;
            runtime.relay.iter_mut().for_each(Relay::ask_to_stop);
        }
    }

    /// Waits for the sessions to stop, and reads the rest of their events.
    pub(crate) fn finish(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        let followed = std::mem::take(&mut self.followed);
        let finish = |mut runtime| {
            let connected = self.connect(&mut runtime, true, journal);
            let listed = self.leave_running(&mut runtime, replay, journal);
            connected.and(listed).and(runtime.close(replay, journal))
        };
        let finished = followed.into_iter().map(finish).fold(Ok(()), Result::and);
        self.hear_relays(journal);
        finished
    }

    /// For a runtime that outlives the capture, and so goes on writing its own file.
    fn leave_running(
        &self,
        runtime: &mut Runtime,
        replay: &mut Replay,
        journal: &mut Journal,
    ) -> io::Result<()> {
        let has_stacks = self.event_folder.as_ref().is_some_and(|folder| folder.selection.needs_stacks());
        if runtime.link != Link::OwnFile {
            return Ok(());
        }
        runtime.read(perfbridge_clr::MAX_NETTRACE_SIZE, replay)?;
        if !runtime.is_writing() || DiagnosticSocket::find(runtime.pid).is_none() {
            return Ok(());
        }
        journal.add(&Entry::Note(format!(
            "Process {} goes on writing events until it exits, and `collector janitor` discards them. For a service, \
             use --pid.",
            runtime.pid
        )));
        // Even with no request, a relay lets other tools have rundowns again.
        runtime.end_relay(replay, journal);
        self.start_relay(runtime, Order::new(runtime.pid), journal);
        // The file's own comes only at exit, and only a rundown names the precompiled code in its stacks.
        if has_stacks { runtime.ask_for_rundown(Rundown::Full, self.spool, journal) } else { Ok(()) }
    }

    fn connect(&self, runtime: &mut Runtime, is_too_late: bool, journal: &mut Journal) -> io::Result<()> {
        let Link::Expected(since) = runtime.link else { return Ok(()) };
        let mut order = Order::new(runtime.pid);
        let mut selection = self.selection.clone();
        if let Some(folder) = &self.event_folder
            && let Some(source) = folder.claim(runtime.pid)
        {
            let topics = (!folder.selection.is_empty()).then_some(&folder.selection.topics[..]);
            runtime.follow_own_file(source, topics, self.spool, journal)?;
            selection = selection.without(&folder.selection);
            if selection.is_empty() {
                return Ok(());
            }
        } else if is_too_late {
            let reason = match self.event_folder {
                None => {
                    "it was gone before it could be asked. Start it with `collector collect NAME -- COMMAND`"
                }
                Some(_) => {
                    "it was gone before it could be asked, and wrote no events by itself. For that it needs the \
                     command's user, namespaces and DOTNET_ variables"
                }
            };
            journal.add(&Entry::Unheard(runtime.process, reason.to_owned()));
            return Ok(());
        } else if self.event_folder.is_none() || since.elapsed() > FILE_PATIENCE {
            order.code = Some(runtime.add_listing(self.spool, journal)?);
            order.enable_perf_map = self.enable_perf_map;
            runtime.link = Link::Socket;
        } else {
            return Ok(());
        }
        if !selection.is_empty() {
            let file = runtime.add_recording(&selection.topics, self.spool, journal)?;
            let destination = match self.flight.clone() {
                Some(flight) => Destination::Ring(file, flight),
                None => Destination::File(file),
            };
            let mut triggers = self.flight.iter().flat_map(|flight| &flight.triggers);
            runtime.is_watched = triggers.any(|trigger| trigger.topic().is_some());
            order.events = Some((selection, destination));
        }
        self.start_relay(runtime, order, journal);
        Ok(())
    }

    fn start_relay(&self, runtime: &mut Runtime, order: Order, journal: &mut Journal) {
        let order = Order { own_file: runtime.own_file.clone(), force_rundown: self.force_rundown, ..order };
        let (process, reporter) = (runtime.process, self.reporter.clone());
        let hear = move |report| _ = reporter.send((process, report));
        match Relay::start(&order, &self.spool.path(), hear) {
            Ok(relay) => runtime.relay = Some(relay),
            Err(error) => journal
                .add(&Entry::Unheard(process, format!("no process could be started to ask it: {error}"))),
        }
    }
}
