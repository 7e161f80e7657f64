//! Keeps the last seconds of a stream, and watches it for the flight recorder's triggers.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use perfbridge_clr::nettrace::{Parser, Writer};
use perfbridge_clr::{Event, Provider, Watcher};

use super::Report;
use super::sink::Sink;
use crate::clock::Clock;
use crate::flight::{Flight, Sighting, Trigger};
use crate::machine::proc;
use crate::spool::Segments;

/// The end of a request may take this long to be heard of.
const DELIVERY: u64 = 500_000_000;

/// Looking for the oldest of many open requests is not done for every block.
const REQUEST_CHECK_INTERVAL: u64 = 100_000_000;

pub(super) struct Ring {
    parser: Parser,
    /// It waits here for the stream's header.
    first_file: Option<File>,
    writer: Option<Writer<File>>,
    segments: Segments,
    lookout: Lookout,
    /// The rundown may take long, and the window must not move on meanwhile.
    is_ending: bool,
}

struct Lookout {
    /// Emptied once one has fired.
    triggers: Vec<Trigger>,
    watcher: Watcher,
    clock: Clock,
    clock_offset: i64,
    next_request_check: u64,
}

impl Ring {
    pub(super) fn new(pid: u32, (file, path): (File, PathBuf), flight: &Flight) -> Self {
        let lookout = Lookout {
            triggers: flight.triggers.iter().filter(|trigger| trigger.topic().is_some()).cloned().collect(),
            watcher: Watcher::default(),
            clock: Clock::new(),
            clock_offset: proc::monotonic_offset(pid),
            next_request_check: 0,
        };
        let segments = Segments::new(path, flight.retention());
        Self {
            parser: Parser::default(),
            first_file: Some(file),
            writer: None,
            segments,
            lookout,
            is_ending: false,
        }
    }

    fn advance_if_due(&mut self) -> io::Result<()> {
        if let Some(header) = self.parser.header().filter(|_| self.segments.is_due() && !self.is_ending) {
            self.writer.take().map(Writer::finish).transpose()?;
            self.writer = Some(Writer::new(self.segments.advance()?.0, header)?);
        }
        Ok(())
    }
}

impl Sink for Ring {
    fn take(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        // The writer must exist before the first event, which may follow the header at once.
        while self.writer.is_none()
            && let Some(byte) = bytes.split_off(..1)
        {
            self.parser.feed(byte, |_| {}).map_err(io::Error::other)?;
            if let Some(header) = self.parser.header() {
                self.writer = self.first_file.take().map(|file| Writer::new(file, header)).transpose()?;
            }
        }
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let (lost_before, mut written) = (self.parser.lost_events(), Ok(()));
        let fed = self.parser.feed_wrapped(bytes, |event, wrapping| {
            self.is_ending |= event.metadata.provider == Provider::Rundown;
            self.lookout.observe(event);
            if written.is_ok() {
                written = writer.add(event, wrapping);
            }
        });
        let lost = self.parser.lost_events() - lost_before;
        if lost > 0 {
            writer.add_lost(lost);
            // A request whose end was lost would seem to hang.
            self.lookout.watcher = Watcher::default();
        }
        self.lookout.check_open_requests(writer.latest());
        fed.map_err(io::Error::other).and(written).and_then(|()| writer.flush())?;
        self.advance_if_due()
    }

    fn idle(&mut self) -> io::Result<()> {
        self.lookout
            .check_open_requests(self.lookout.clock.now().saturating_add_signed(self.lookout.clock_offset));
        self.advance_if_due()
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.writer.map(Writer::finish).transpose().map(drop)
    }
}

impl Lookout {
    fn observe(&mut self, event: &Event<'_>) {
        if !self.triggers.is_empty()
            && let Some(incident) = self.watcher.observe(event)
        {
            self.check(&Sighting::Incident(incident), event.time);
        }
    }

    /// `now` is as far as the stream has been heard, on its own clock.
    fn check_open_requests(&mut self, now: u64) {
        if now >= self.next_request_check
            && let Some((start, target)) = self.watcher.oldest_open_request()
        {
            self.next_request_check = now.saturating_add(REQUEST_CHECK_INTERVAL);
            let certain = now.saturating_sub(DELIVERY);
            let age = Duration::from_nanos(certain.saturating_sub(start));
            self.check(&Sighting::OpenRequest(target.to_owned(), age), certain);
        }
    }

    fn check(&mut self, sighting: &Sighting, time: u64) {
        let time = time.saturating_sub_signed(self.clock_offset);
        if let Some(fired) = self.triggers.iter_mut().find_map(|trigger| trigger.check(sighting, time)) {
            self.triggers.clear();
            // One short line cannot fill the pipe, and a collector that has gone needs none.
            let _ = Report::Fired(fired).send();
        }
    }
}
