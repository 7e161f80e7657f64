//! One .NET process of a capture, and its streams in the spool.

use std::fs::{self, File};
use std::io;
use std::time::{Duration, Instant};

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::{ClrEvent, Topic};
use perfbridge_replay::{Awaited, Replay};
use perfbridge_trace::ProcessId;

use super::relay::{Relay, Request};
use crate::console;
use crate::machine::proc;
use crate::spool::{self, Entry, Journal, Spool, Stream, StreamKind};
use crate::tail::Tail;

/// A stream of methods is not worth starting afresh below this size.
const MIN_RENEWAL_SIZE: u64 = 2 << 20;

pub(super) struct Runtime {
    pub(super) pid: u32,
    pub(super) process: ProcessId,
    pub(super) link: Link,
    pub(super) relay: Option<Relay>,
    /// Which of its methods have yet to be heard of.
    pub(super) awaited: Awaited,
    /// The spool's copy of the file that it writes itself.
    pub(super) own_file: Option<String>,
    pub(super) lost_events: u64,
    /// A trigger is waiting for its events.
    pub(super) is_watched: bool,
    clock_offset: i64,
    streams: Vec<(Tail, Option<Parser>)>,
    streams_made: u32,
    listing: Option<Listing>,
    /// The one before, and since when it has added nothing.
    superseded: Option<(Listing, Option<Instant>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// Since when it has been waited for to make its own file.
    Expected(Instant),
    OwnFile,
    Socket,
    Closed,
}

/// Two files that together name all code from some moment on.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Listing {
    /// The methods that come and go.
    pub(super) live: String,
    /// Those that there were just after that began.
    pub(super) rundown: String,
}

impl Runtime {
    pub(super) fn new(pid: u32, process: ProcessId) -> Self {
        Self {
            pid,
            process,
            link: Link::Expected(Instant::now()),
            relay: None,
            awaited: Awaited::All,
            own_file: None,
            lost_events: 0,
            is_watched: false,
            clock_offset: proc::monotonic_offset(pid),
            streams: Vec::new(),
            streams_made: 0,
            listing: None,
            superseded: None,
        }
    }

    /// Enters a stream in the journal, and returns its file's name.
    fn announce(&mut self, kind: StreamKind, topics: Option<&[Topic]>, journal: &mut Journal) -> String {
        self.streams_made += 1;
        let file = spool::file_of(self.process, &format!("{}.nettrace", self.streams_made));
        let stream =
            Stream { process: self.process, file: file.clone(), kind, clock_offset: self.clock_offset };
        journal.add(&Entry::Stream(stream));
        if let Some(topics) = topics {
            journal.add(&Entry::Recording(file.clone(), topics.to_vec()));
        }
        file
    }

    /// Copies the file that the runtime writes itself. With `topics`, the archive gets its events.
    pub(super) fn follow_own_file(
        &mut self,
        source: File,
        topics: Option<&[Topic]>,
        spool: &Spool,
        journal: &mut Journal,
    ) -> io::Result<()> {
        let file = self.announce(StreamKind::EventsFromStart, topics, journal);
        self.streams.push((Tail::new(source, Some(spool.create_file(&file)?)), Some(Parser::default())));
        (self.link, self.awaited, self.own_file) = (Link::OwnFile, Awaited::New, Some(file));
        Ok(())
    }

    /// Makes a file for the relay to fill with methods, and follows it.
    pub(super) fn add_code_stream(&mut self, spool: &Spool, journal: &mut Journal) -> io::Result<String> {
        let file = self.announce(StreamKind::Events, None, journal);
        spool.create_file(&file)?;
        self.streams.push((Tail::new(spool.open_file(&file)?, None), Some(Parser::default())));
        Ok(file)
    }

    /// Makes a file for the relay to fill with the events that were selected. Only the archive's making reads it.
    pub(super) fn add_recording(
        &mut self,
        topics: &[Topic],
        spool: &Spool,
        journal: &mut Journal,
    ) -> io::Result<String> {
        let file = self.announce(StreamKind::Selected, Some(topics), journal);
        spool.create_file(&file).map(|_| file)
    }

    pub(super) fn add_listing(&mut self, spool: &Spool, journal: &mut Journal) -> io::Result<Listing> {
        let listing = Listing {
            live: self.add_code_stream(spool, journal)?,
            rundown: self.add_code_stream(spool, journal)?,
        };
        self.superseded = self.listing.replace(listing.clone()).map(|old| (old, None));
        Ok(listing)
    }

    /// Keeps the disk bounded under a program that never stops compiling: once the news outweigh the rundown,
    /// it starts afresh, and deletes the old pair when no sample needs that any more.
    pub(super) fn renew_listing(
        &mut self,
        retention: Duration,
        spool: &Spool,
        journal: &mut Journal,
    ) -> io::Result<()> {
        let size = |file: &str| spool.path().join(file).metadata().map_or(0, |facts| facts.len());
        match (&self.listing, &mut self.superseded) {
            (_, Some((_, since @ None))) => *since = (self.streams.len() <= 1).then(Instant::now),
            (_, Some((old, Some(since)))) if since.elapsed() > retention => {
                [&old.live, &old.rundown]
                    .iter()
                    .try_for_each(|file| fs::remove_file(spool.path().join(file)))?;
                self.superseded = None;
            }
            (Some(now), None) if size(&now.live) > size(&now.rundown).max(MIN_RENEWAL_SIZE) => {
                let request = Request::Renew(self.add_listing(spool, journal)?);
                self.relay.iter_mut().for_each(|relay| relay.ask(&request));
            }
            _ => {}
        }
        Ok(())
    }

    /// Tells `replay` of the methods in about `budget` more bytes of each stream.
    pub(super) fn read(&mut self, budget: u64, replay: &mut Replay) -> io::Result<()> {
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
                    Some(ClrEvent::RundownComplete) => self.awaited = Awaited::New,
                    _ => {}
                });
                self.lost_events += working.lost_events() - lost_before;
                parser.take_if(|parser| fed.is_err() || parser.is_finished());
            })?;
        }
        self.streams.retain(|(_, parser)| parser.is_some());
        replay.expect_methods(self.process, self.awaited);
        Ok(())
    }

    /// The relay will not have it list the methods that it has.
    pub(super) fn go_unlisted(&mut self, journal: &mut Journal) {
        self.awaited = Awaited::OnlyNew;
        let reason = "it keeps unloading assemblies, and listing its methods meanwhile can crash it. Start it with \
                      `collector collect NAME -- COMMAND`, or take that risk with --force-rundown";
        journal.add(&Entry::Unheard(self.process, reason.to_owned()));
    }

    /// Whether some stream has yet to end.
    pub(super) fn is_writing(&self) -> bool {
        !self.streams.is_empty()
    }

    pub(super) fn close(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        self.link = Link::Closed;
        if let Some(complaint) = self.relay.take().and_then(Relay::finish) {
            // A flight recorder may wait all night, so its user must not learn of this only from the archive.
            if self.is_watched && replay.trace.processes[self.process].end.is_none() {
                console::warn(format!("the events of process {} can fire no trigger: {complaint}", self.pid));
            }
            journal.add(&Entry::Unheard(self.process, complaint));
        }
        if self.awaited == Awaited::All {
            // No listing will come now, but it may write a perf map.
            self.awaited = Awaited::New;
        }
        self.read(perfbridge_clr::MAX_NETTRACE_SIZE, replay)
    }
}
