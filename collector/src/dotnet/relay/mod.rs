//! A small process for each .NET target, which copies its events from the socket to the spool.
//!
//! A runtime whose events nobody reads hangs when it exits. The collector may be suspended with Ctrl+Z, or busy,
//! so it never holds such a connection itself. The relay has a process group of its own, which no terminal
//! signals, and it stops its sessions in good order when its input ends, however the collector went.

mod lines;
mod ring;
mod serve;
mod session;
mod sink;
mod unloads;

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub(crate) use self::serve::serve;
pub(crate) use self::sink::Destination;
use super::Selection;
use super::ipc::Rundown;
use super::runtime::Listing;
use crate::flight::Fired;

/// The hidden command that runs one.
pub(crate) const COMMAND: &str = "relay";

/// What a relay is to do until its input ends. Files are in its working folder, and exist already.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) pid: u32,
    pub(crate) code: Option<Listing>,
    /// They have a session of their own, so that a flood of them costs no method its name.
    pub(crate) events: Option<(Selection, Destination)>,
    /// The copy of the file that the runtime writes itself, which tells of unloads in place of `code`.
    pub(crate) own_file: Option<String>,
    pub(crate) enable_perf_map: bool,
    pub(crate) force_rundown: bool,
}

/// A line of a relay's input.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// List every method in this file.
    Rundown(String, Rundown),
    /// Report code in these files from now on.
    Renew(Listing),
}

/// A line of a relay's output.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Fired(Fired),
    /// The runtime is unloading assemblies, so its first rundown is left out.
    Unlisted,
    /// This and the rest come with [`Destination::Lines`].
    Listening,
    Event(String),
    Dropped(u64),
}

impl Order {
    /// For requests alone.
    pub(crate) fn new(pid: u32) -> Self {
        Self { pid, code: None, events: None, own_file: None, enable_perf_map: false, force_rundown: false }
    }
}

impl Report {
    fn send(&self) -> io::Result<()> {
        write_line(io::stdout(), self)
    }
}

fn write_line(mut out: impl Write, value: &impl Serialize) -> io::Result<()> {
    out.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

/// The collector's end.
pub(crate) struct Relay {
    child: Child,
    listener: Option<JoinHandle<()>>,
}

impl Relay {
    /// `hear` is called on a thread of its own.
    pub(crate) fn start(
        order: &Order,
        folder: &Path,
        hear: impl FnMut(Report) + Send + 'static,
    ) -> io::Result<Self> {
        let mut command = crate::commands::own_command(COMMAND);
        command.arg(serde_json::to_string(order)?).current_dir(folder);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let listener = child.stdout.take().map(|output| {
            let reports =
                BufReader::new(output).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
            std::thread::Builder::new().spawn(move || reports.for_each(hear))
        });
        Ok(Self { child, listener: listener.transpose()? })
    }

    pub(crate) fn ask(&mut self, request: &Request) {
        // A relay that has gone says why when it is waited for.
        let _ = self.child.stdin.as_mut().map(|input| write_line(input, request));
    }

    pub(crate) fn ask_to_stop(&mut self) {
        self.child.stdin = None;
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Waits for it to stop, and returns what went wrong, if anything did.
    pub(crate) fn finish(mut self) -> Option<String> {
        self.ask_to_stop();
        let deadline = Instant::now() + serve::LONGEST_STOP;
        while !self.has_exited() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
        let _ = self.listener.map(JoinHandle::join);
        let complaint = io::read_to_string(self.child.stderr.take()?).ok()?;
        complaint.lines().next().map(str::to_owned)
    }
}
