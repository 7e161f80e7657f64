//! One .NET process of a capture, and its streams in the spool.

mod listing;

use std::fs::File;
use std::io;
use std::time::Instant;

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::{ClrEvent, Topic};
use perfbridge_replay::{Awaited, Replay};
use perfbridge_trace::ProcessId;

pub(crate) use self::listing::Listing;
use self::listing::Shortfall;
use super::relay::Relay;
use crate::console;
use crate::machine::proc;
use crate::spool::{self, Entry, Journal, Spool, Stream, StreamKind};
use crate::tail::Tail;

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
    streams: Vec<Followed>,
    /// Why a rundown fell short, if one has.
    shortfall: Option<Shortfall>,
    has_told_of_shortfall: bool,
    streams_made: u32,
    listing: Option<Listing>,
    /// The one before, and since when it has added nothing.
    superseded: Option<(Listing, Option<Instant>)>,
}

struct Followed {
    tail: Tail,
    /// Until the stream ends.
    parser: Option<Parser>,
    is_listing: bool,
    /// A rundown's last event has come.
    is_complete: bool,
}

impl Followed {
    fn new(tail: Tail, is_listing: bool) -> Self {
        Self { tail, parser: Some(Parser::default()), is_listing, is_complete: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    /// Since when it has been waited for to make its own file.
    Expected(Instant),
    OwnFile,
    Socket,
    Closed,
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
            shortfall: None,
            has_told_of_shortfall: false,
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
        self.streams.push(Followed::new(Tail::new(source, Some(spool.create_file(&file)?)), false));
        (self.link, self.awaited, self.own_file) = (Link::OwnFile, Awaited::New, Some(file));
        Ok(())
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

    /// Tells `replay` of the methods in about `budget` more bytes of each stream.
    pub(super) fn read(&mut self, budget: u64, replay: &mut Replay) -> io::Result<()> {
        for Followed { tail, parser, is_listing, is_complete } in &mut self.streams {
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
                            method.tier(),
                        );
                    }
                    Some(ClrEvent::RundownComplete) => *is_complete = true,
                    _ => {}
                });
                if !*is_listing {
                    self.lost_events += working.lost_events() - lost_before;
                } else if working.is_finished() {
                    let empty = (!*is_complete).then_some(Shortfall::Empty);
                    let overflow = (working.lost_events() > 0).then_some(Shortfall::Overflow);
                    self.shortfall = self.shortfall.or(overflow).or(empty);
                    self.awaited = if self.shortfall.is_some() { Awaited::OnlyNew } else { Awaited::New };
                }
                parser.take_if(|parser| fed.is_err() || parser.is_finished());
            })?;
        }
        self.streams.retain(|stream| stream.parser.is_some());
        replay.expect_methods(self.process, self.awaited);
        Ok(())
    }

    /// Whether some stream has yet to end.
    pub(super) fn is_writing(&self) -> bool {
        !self.streams.is_empty()
    }

    pub(super) fn end_relay(&mut self, replay: &Replay, journal: &mut Journal) {
        if let Some(complaint) = self.relay.take().and_then(Relay::finish) {
            // A flight recorder may wait all night, so its user must not learn of this only from the archive.
            if self.is_watched && replay.trace.processes[self.process].end.is_none() {
                console::warn(format!("the events of process {} can fire no trigger: {complaint}", self.pid));
            }
            journal.add(&Entry::Unheard(self.process, complaint));
        }
    }

    pub(super) fn close(&mut self, replay: &mut Replay, journal: &mut Journal) -> io::Result<()> {
        self.link = Link::Closed;
        self.end_relay(replay, journal);
        if self.awaited == Awaited::All {
            // No listing will come now, but it may write a perf map.
            self.awaited = Awaited::New;
        }
        self.read(perfbridge_clr::MAX_NETTRACE_SIZE, replay)
    }
}
