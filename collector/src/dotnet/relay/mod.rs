//! A small process for each .NET target, which copies its events from the socket to the spool.
//!
//! A runtime whose events nobody reads hangs when it exits. The collector may be suspended with Ctrl+Z, or busy,
//! so it never holds such a connection itself. The relay has a process group of its own, which no terminal
//! signals, and it stops its sessions in good order when its input ends, however the collector went.

mod serve;
mod session;

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub(crate) use self::serve::serve;
use super::ipc::Tracing;
use crate::spool::Spool;

/// The hidden command that runs one.
pub(crate) const COMMAND: &str = "relay";

/// What a relay is to do. Files are in the spool, and exist already.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) pid: u32,
    /// Each runs until the relay's input ends, into its file.
    pub(crate) sessions: Vec<(Tracing, String)>,
    /// Gets a rundown once they run. Each line of input names a file for another.
    pub(crate) opening_rundown: String,
    pub(crate) rundown_buffer_megabytes: u32,
    pub(crate) enable_perf_map: bool,
}

/// The collector's end.
pub(crate) struct Relay(Child);

impl Relay {
    pub(crate) fn start(order: &Order, spool: &Spool) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("collector").arg(COMMAND).arg(serde_json::to_string(order)?);
        command.current_dir(spool.path()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub(crate) fn ask_for_rundown(&mut self, file: &str) {
        // A relay that has gone says why when it is waited for.
        let _ = self.0.stdin.as_mut().map(|input| writeln!(input, "{file}"));
    }

    pub(crate) fn ask_to_stop(&mut self) {
        self.0.stdin = None;
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// Waits for it to stop, and returns what went wrong, if anything did.
    pub(crate) fn finish(mut self) -> Option<String> {
        self.ask_to_stop();
        let deadline = Instant::now() + serve::LONGEST_STOP;
        while !self.has_exited() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let _ = self.0.kill().and_then(|()| self.0.wait());
        let complaint = io::read_to_string(self.0.stdout.take()?).ok()?;
        complaint.lines().next().map(str::to_owned)
    }
}
