//! The .NET processes of a capture: gets their events into the spool, and their methods to the unwinder.

use std::io;
use std::time::{Duration, Instant};

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::{ClrEvent, Subscription};
use perfbridge_replay::Replay;
use perfbridge_trace::{Id, ProcessId};
use rustc_hash::FxHashSet;

use super::ipc::Tracing;
use super::relay::{Order, Relay};
use super::socket::DiagnosticSocket;
use crate::launch::EventFolder;
use crate::machine::proc;
use crate::spool::{Entry, Journal, Spool, Stream, StreamKind};
use crate::tail::Tail;

/// Smaller buffers silently drop part of a rundown.
const BUFFER_MEGABYTES: u32 = 256;

/// A launched runtime that has made no file by then never will, and is asked through its socket.
const FILE_PATIENCE: Duration = Duration::from_millis(500);

/// How much of one stream is parsed before samples get their turn again.
const BYTES_PER_POLL: u64 = 4 << 20;

pub(crate) struct Runtimes<'a> {
    spool: &'a Spool,
    enable_perf_map: bool,
    /// Where the children of a launched command write their events.
    pub(crate) event_folder: Option<EventFolder>,
    met: FxHashSet<ProcessId>,
    followed: Vec<Runtime>,
}

struct Runtime {
    pid: u32,
    process: ProcessId,
    clock_offset: i64,
    link: Link,
    streams: Vec<(Tail, Option<Parser>)>,
    lost_events: u64,
    /// Every method compiled so far has been heard of.
    is_known: bool,
}

enum Link {
    /// Since when it has been waited for to make its own file.
    Expected(Instant),
    OwnFile,
    Relay(Relay),
    Closed,
}

impl Link {
    fn relay(&mut self) -> Option<&mut Relay> {
        if let Self::Relay(relay) = self { Some(relay) } else { None }
    }
}

impl<'a> Runtimes<'a> {
    pub(crate) fn new(spool: &'a Spool, enable_perf_map: bool) -> Self {
        Self { spool, enable_perf_map, event_folder: None, met: FxHashSet::default(), followed: Vec::new() }
    }

    /// The process has the runtime.
    pub(crate) fn add(&mut self, pid: u32, replay: &mut Replay) {
        if let Some(process) = replay.process_row(pid).filter(|&process| self.met.insert(process)) {
            replay.expect_methods(process, true);
            self.followed.push(Runtime {
                pid,
                process,
                clock_offset: proc::monotonic_offset(pid),
                link: Link::Expected(Instant::now()),
                streams: Vec::new(),
                lost_events: 0,
                is_known: false,
            });
        }
    }

    /// The process generates code. A single-file app without W^X gives no other sign of being .NET.
    pub(crate) fn consider(&mut self, pid: u32, replay: &mut Replay) {
        let is_new = replay.process_row(pid).is_some_and(|process| !self.met.contains(&process));
        if is_new && DiagnosticSocket::find(pid).is_some() {
            self.add(pid, replay);
        }
    }

    /// Whether a runtime is listing its methods, which the first samples had better wait for.
    pub(crate) fn is_listing(&self) -> bool {
        self.followed.iter().any(|runtime| !runtime.is_known)
    }

    /// Connects to new runtimes, reads what the others have written, and lets go of those that have ended.
    pub(crate) fn poll(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        let mut followed = std::mem::take(&mut self.followed);
        let result = followed.iter_mut().try_for_each(|runtime| {
            let has_ended = replay.trace.processes[runtime.process].end.is_some();
            self.connect(runtime, has_ended, journal)?;
            if has_ended || runtime.link.relay().is_some_and(Relay::has_exited) {
                runtime.close(replay, journal)
            } else {
                runtime.read(BYTES_PER_POLL, replay)
            }
        });
        followed.retain(|runtime| !matches!(runtime.link, Link::Closed));
        self.followed = followed;
        result
    }

    /// Has every session stopped, after another rundown wherever methods went unreported.
    pub(crate) fn ask_to_stop(&mut self, replay: &mut Replay, journal: &mut Journal) {
        for runtime in &mut self.followed {
            let has_gaps = runtime.lost_events > 0 || replay.has_unexplained_code(runtime.process);
            let wants_rundown = has_gaps && runtime.is_known && matches!(runtime.link, Link::Relay(_));
            let file =
                wants_rundown.then(|| runtime.add_stream("closing", self.spool, journal).ok()).flatten();
            if let Some(relay) = runtime.link.relay() {
                file.inspect(|file| relay.ask_for_rundown(file));
                relay.ask_to_stop();
            }
        }
    }

    /// Waits for the sessions to stop, and reads the rest of their events.
    pub(crate) fn finish(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        let followed = std::mem::take(&mut self.followed);
        let finish = |mut runtime| {
            let connected = self.connect(&mut runtime, true, journal);
            connected.and(runtime.close(replay, journal))
        };
        followed.into_iter().map(finish).fold(Ok(()), Result::and)
    }

    fn connect(&self, runtime: &mut Runtime, is_too_late: bool, journal: &mut Journal) -> io::Result<()> {
        let Link::Expected(since) = runtime.link else { return Ok(()) };
        if let Some(source) = self.event_folder.as_ref().and_then(|folder| folder.claim(runtime.pid)) {
            let file = runtime.announce("own", StreamKind::EventsFromStart, journal);
            runtime
                .streams
                .push((Tail::new(source, Some(self.spool.create_file(&file)?)), Some(Parser::default())));
            (runtime.link, runtime.is_known) = (Link::OwnFile, true);
        } else if is_too_late {
            let reason =
                "it was gone before it could be asked. Start it with `collector collect NAME -- COMMAND`";
            journal.add(&Entry::Unheard(runtime.process, reason.to_owned()));
        } else if self.event_folder.is_none() || since.elapsed() > FILE_PATIENCE {
            let providers = vec![Subscription::CODE.into()];
            let code =
                Tracing { providers, buffer_megabytes: BUFFER_MEGABYTES, rundown: false, stacks: false };
            let order = Order {
                pid: runtime.pid,
                sessions: vec![(code, runtime.add_stream("live", self.spool, journal)?)],
                opening_rundown: runtime.add_stream("opening", self.spool, journal)?,
                rundown_buffer_megabytes: BUFFER_MEGABYTES,
                enable_perf_map: self.enable_perf_map,
            };
            runtime.link = Relay::start(&order, self.spool).map(Link::Relay).unwrap_or_else(|error| {
                journal.add(&Entry::Unheard(
                    runtime.process,
                    format!("no process could be started to ask it: {error}"),
                ));
                Link::Closed
            });
        }
        Ok(())
    }
}

impl Runtime {
    /// Enters a stream in the journal, and returns its file's name.
    fn announce(&self, role: &str, kind: StreamKind, journal: &mut Journal) -> String {
        let file = format!("{}.{role}.nettrace", self.process.index());
        let Self { process, clock_offset, .. } = *self;
        journal.add(&Entry::Stream(Stream { process, file: file.clone(), kind, clock_offset }));
        file
    }

    /// Makes a file for the relay to fill, and follows it.
    fn add_stream(&mut self, role: &str, spool: &Spool, journal: &mut Journal) -> io::Result<String> {
        let file = self.announce(role, StreamKind::Events, journal);
        spool.create_file(&file)?;
        self.streams.push((Tail::new(spool.open_file(&file)?, None), Some(Parser::default())));
        Ok(file)
    }

    fn read(&mut self, budget: u64, replay: &mut Replay) -> io::Result<()> {
        for (tail, parser) in &mut self.streams {
            tail.read(budget, |bytes| {
                let Some(working) = parser else { return };
                let lost_before = working.lost_events();
                let fed = working.feed(bytes, |event| match event.clr() {
                    Some(ClrEvent::MethodLoad(method) | ClrEvent::MethodRundown(method))
                        if !method.is_helper() =>
                    {
                        replay.add_method(
                            self.process,
                            method.start..method.start.saturating_add(method.size.into()),
                        );
                    }
                    Some(ClrEvent::RundownComplete) => self.is_known = true,
                    _ => {}
                });
                self.lost_events += working.lost_events() - lost_before;
                parser.take_if(|parser| fed.is_err() || parser.is_finished());
            })?;
        }
        self.streams.retain(|(_, parser)| parser.is_some());
        Ok(())
    }

    fn close(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        if let Link::Relay(relay) = std::mem::replace(&mut self.link, Link::Closed)
            && let Some(complaint) = relay.finish()
        {
            journal.add(&Entry::Unheard(self.process, complaint));
        }
        let result = self.read(perfbridge_clr::MAX_NETTRACE_SIZE, replay);
        if !self.is_known {
            replay.expect_methods(self.process, false);
        }
        result
    }
}
