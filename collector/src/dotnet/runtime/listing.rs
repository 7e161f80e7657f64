//! Has a runtime list the methods that it has, and deals with a list that falls short or grows stale.

use std::time::{Duration, Instant};
use std::{fs, io};

use perfbridge_replay::Awaited;

use super::{Followed, Runtime};
use crate::dotnet::ipc::Rundown;
use crate::dotnet::relay::Request;
use crate::spool::{Entry, Journal, Spool, StreamKind};
use crate::tail::Tail;

/// A stream of methods is not worth starting afresh below this size.
const MIN_RENEWAL_SIZE: u64 = 2 << 20;

/// Two files that together name all code from some moment on.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Listing {
    /// The methods that come and go.
    pub(in crate::dotnet) live: String,
    /// Those that there were just after that began.
    pub(in crate::dotnet) rundown: String,
}

#[derive(Clone, Copy)]
pub(super) enum Shortfall {
    Overflow,
    Empty,
}

impl Runtime {
    /// Makes a file for the relay to fill with methods, and follows it.
    fn add_code_stream(
        &mut self,
        kind: StreamKind,
        spool: &Spool,
        journal: &mut Journal,
    ) -> io::Result<String> {
        let file = self.announce(kind, None, journal);
        spool.create_file(&file)?;
        self.streams
            .push(Followed::new(Tail::new(spool.open_file(&file)?, None), kind == StreamKind::Rundown));
        Ok(file)
    }

    pub(in crate::dotnet) fn ask_for_rundown(
        &mut self,
        extent: Rundown,
        spool: &Spool,
        journal: &mut Journal,
    ) -> io::Result<()> {
        let request = Request::Rundown(self.add_code_stream(StreamKind::Rundown, spool, journal)?, extent);
        self.relay.iter_mut().for_each(|relay| relay.ask(&request));
        Ok(())
    }

    /// Once a rundown has fallen short, says why, and saves what can be saved.
    pub(in crate::dotnet) fn mend_listing(&mut self, spool: &Spool, journal: &mut Journal) -> io::Result<()> {
        let cause = match self.shortfall.filter(|_| !self.has_told_of_shortfall) {
            None => return Ok(()),
            Some(Shortfall::Empty) => "it gave an empty list. Start it without DOTNET_EventPipeRundown=0",
            Some(Shortfall::Overflow) => {
                // They come last, and methods are named by them.
                self.ask_for_rundown(Rundown::Assemblies, spool, journal)?;
                "their list did not fit in a quarter of its cgroup's free memory. Raise its memory limit (`docker \
                 update --memory`), or start it with DOTNET_PerfMapEnabled=3"
            }
        };
        self.has_told_of_shortfall = true;
        journal.add(&Entry::Note(format!(
            "Methods that process {} compiled before the capture may lack their names or modules: {cause}.",
            self.pid
        )));
        Ok(())
    }

    pub(in crate::dotnet) fn add_listing(
        &mut self,
        spool: &Spool,
        journal: &mut Journal,
    ) -> io::Result<Listing> {
        let listing = Listing {
            live: self.add_code_stream(StreamKind::Events, spool, journal)?,
            rundown: self.add_code_stream(StreamKind::Rundown, spool, journal)?,
        };
        self.superseded = self.listing.replace(listing.clone()).map(|old| (old, None));
        Ok(listing)
    }

    /// Keeps the disk bounded under a program that never stops compiling: once the news outweigh the rundown,
    /// it starts afresh, and deletes the old pair when no sample needs that any more.
    pub(in crate::dotnet) fn renew_listing(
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

    /// The relay will not have it list the methods that it has.
    pub(in crate::dotnet) fn go_unlisted(&mut self, journal: &mut Journal) {
        self.awaited = Awaited::OnlyNew;
        let reason = "it keeps unloading assemblies, and listing its methods meanwhile can crash it. Start it with \
                      `collector collect NAME -- COMMAND`, or take that risk with --force-rundown";
        journal.add(&Entry::Unheard(self.process, reason.to_owned()));
    }
}
