//! The relay's own process.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use perfbridge_clr::Subscription;

use super::Order;
use super::session::Session;
use crate::dotnet::ipc::{Message, Tracing};
use crate::dotnet::socket::DiagnosticSocket;
use crate::machine::proc::{self, Status};

const REPLY_PATIENCE: Duration = Duration::from_secs(3);

/// The runtime answers once it has listed every method, which takes seconds if there are a million.
const RUNDOWN_PATIENCE: Duration = Duration::from_secs(30);

/// No relay that works takes longer to stop.
pub(super) const LONGEST_STOP: Duration = Duration::from_secs(45);

/// By this age a runtime has made its socket, if it ever will.
const START_UP: Duration = Duration::from_secs(5);

/// Commands that arrive while a runtime starts have crashed it.
const TENDER_AGE: Duration = Duration::from_millis(250);

/// Carries out an [`Order`]. What goes wrong is one line of output, for the collector to pass on.
pub(crate) fn serve(order: &str) -> Result<()> {
    let order: Order = serde_json::from_str(order).context("only the collector itself runs this command")?;
    let (sender, requests) = crossbeam_channel::unbounded();
    std::thread::Builder::new()
        .spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)))?;
    if let Err(error) = (Relay { order, requests, backlog: Vec::new() }).run() {
        let _ = writeln!(io::stdout(), "{error:#}");
    }
    Ok(())
}

struct Relay {
    order: Order,
    /// The files for further rundowns. It ends when the collector wants no more.
    requests: Receiver<String>,
    backlog: Vec<String>,
}

impl Relay {
    fn run(&mut self) -> Result<()> {
        let socket = self.wait_for_socket()?;
        let start =
            |(tracing, file): &(Tracing, String)| Session::start(&socket, tracing, file, REPLY_PATIENCE);
        let sessions = self.order.sessions.iter().map(start).collect::<Result<Vec<_>, _>>();
        let sessions = sessions.context("its diagnostics socket could not be used")?;

        // A runtime that waits at start-up for a debugger or monitor takes sessions, but writes nothing yet.
        let has_begun = self.wait_until(|| sessions.iter().all(Session::has_begun));
        if !has_begun {
            bail!("its runtime had not started yet");
        }
        let served = self.serve_requests(&socket);
        let stopped = sessions
            .into_iter()
            .map(|session| session.stop(&socket, REPLY_PATIENCE))
            .fold(Ok(()), Result::and);
        served.and(stopped.context("its events could not be read to their end"))
    }

    fn serve_requests(&mut self, socket: &DiagnosticSocket) -> Result<()> {
        self.rundown(socket, &self.order.opening_rundown)?;
        if self.order.enable_perf_map {
            // A runtime before .NET 8 refuses, and the events serve all the same.
            let _ = socket.ask(&Message::enable_perf_map(), REPLY_PATIENCE);
        }
        self.backlog.iter().cloned().chain(&self.requests).try_for_each(|file| self.rundown(socket, &file))
    }

    /// A session that is stopped at once lists what there is.
    fn rundown(&self, socket: &DiagnosticSocket, file: &str) -> Result<()> {
        let nothing = Subscription { keywords: 0, level: 4, ..Subscription::CODE };
        let buffer_megabytes = self.order.rundown_buffer_megabytes;
        let tracing =
            Tracing { providers: vec![nothing.into()], buffer_megabytes, rundown: true, stacks: true };
        let session = Session::start(socket, &tracing, file, REPLY_PATIENCE);
        session
            .and_then(|session| session.stop(socket, RUNDOWN_PATIENCE))
            .context("it did not list its methods")
    }

    fn wait_for_socket(&mut self) -> Result<DiagnosticSocket> {
        let pid = self.order.pid;
        let (mut socket, mut obstacle) = (None, "");
        self.wait_until(|| {
            let Some(stat) = proc::stat(pid).filter(proc::is_running) else {
                obstacle =
                    "it exited before it could be asked. Start it with `collector collect NAME -- COMMAND`";
                return true;
            };
            let age = proc::age(&stat);
            obstacle = match stat.state {
                'T' | 't' => "it was stopped, so it could not be asked",
                _ if age < TENDER_AGE => "it had only just started",
                _ => "",
            };
            // The socket is made first, so this is asked first.
            let is_past_start_up = obstacle.is_empty() && (age > START_UP || has_finalizer_thread(pid));
            socket = obstacle.is_empty().then(|| DiagnosticSocket::find(pid)).flatten();
            socket.is_some() || is_past_start_up
        });
        socket.with_context(|| {
            if obstacle.is_empty() { DiagnosticSocket::explain_absence(pid) } else { obstacle.to_owned() }
        })
    }

    /// Says whether `condition` came true before the collector asked to stop.
    fn wait_until(&mut self, mut condition: impl FnMut() -> bool) -> bool {
        let mut pause = Duration::from_millis(1);
        while !condition() {
            match self.requests.recv_timeout(pause) {
                Ok(file) => self.backlog.push(file),
                Err(RecvTimeoutError::Timeout) => pause = (pause * 2).min(Duration::from_millis(50)),
                Err(RecvTimeoutError::Disconnected) => return false,
            }
        }
        true
    }
}

fn has_finalizer_thread(pid: u32) -> bool {
    proc::threads(pid)
        .into_iter()
        .filter_map(Status::of)
        .any(|thread| thread.field("Name") == Some(".NET Finalizer"))
}
