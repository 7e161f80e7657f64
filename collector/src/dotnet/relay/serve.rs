//! The relay's own process.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use perfbridge_clr::Subscription;

use super::session::Session;
use super::unloads::{self, Unloads};
use super::{Destination, Order, Report, Request};
use crate::dotnet::ipc::{Message, Rundown, Tracing};
use crate::dotnet::socket::{DiagnosticSocket, START_UP, TENDER_AGE};
use crate::dotnet::{Provider, buffer_megabytes};
use crate::launch;
use crate::machine::proc;

/// The first session costs a runtime some CPU time, which is slow to come in a container at its limit.
const REPLY_PATIENCE: Duration = Duration::from_secs(15);

/// The runtime answers once it has listed every method, which takes seconds if there are a million.
const RUNDOWN_PATIENCE: Duration = Duration::from_secs(30);

/// Shares of the memory for buffers. These two are emptied as they fill, so a rundown gets the most.
const CODE_EIGHTHS: u64 = 2;
const EVENTS_EIGHTHS: u64 = 2;

/// No relay that works takes longer to stop.
pub(super) const LONGEST_STOP: Duration = Duration::from_secs(75);

/// Carries out an [`Order`]. What goes wrong is one line on standard error, for the collector to pass on.
pub(crate) fn serve(order: &str) -> Result<()> {
    let order: Order = serde_json::from_str(order).context("only the collector itself runs this command")?;
    let (sender, requests) = crossbeam_channel::unbounded();
    std::thread::Builder::new().spawn(move || {
        let mut requests = io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        requests.try_for_each(|request| sender.send(request))
    })?;
    let unloads = Unloads::new(order.pid);
    if let Err(error) = (Relay { order, requests, unloads, backlog: Vec::new() }).run() {
        let _ = writeln!(io::stderr(), "{error:#}");
    }
    Ok(())
}

struct Relay {
    order: Order,
    /// It ends when the collector wants no more.
    requests: Receiver<Request>,
    backlog: Vec<Request>,
    unloads: Unloads,
}

impl Relay {
    fn run(&mut self) -> Result<()> {
        const UNUSABLE: &str = "its diagnostics socket could not be used";
        let socket = self.wait_for_socket()?;
        self.allow_rundowns(&socket);
        let live = self.order.code.as_ref().map(|listing| listing.live.clone());
        let mut code =
            live.as_ref().map(|file| self.follow_code(&socket, file)).transpose().context(UNUSABLE)?;
        live.iter().chain(&self.order.own_file).for_each(|file| self.unloads.follow(file));
        if code.is_some() && !self.order.force_rundown && unloads::may_be_frequent(self.order.pid) {
            // Even if the capture ends meanwhile, since a rundown still follows.
            std::thread::sleep(unloads::WATCH);
        }
        let may_list = self.may_list();
        let events = self.order.events.as_ref().map(|(selection, destination)| {
            // Only a stream that is kept needs names.
            let is_kept = !matches!(destination, Destination::Lines);
            let stacks = is_kept && selection.needs_stacks();
            let rundown = (is_kept && may_list).then_some(Rundown::Full);
            let tracing = Tracing { rundown, stacks, ..self.tracing(selection.merged(), EVENTS_EIGHTHS) };
            Session::start(&socket, &tracing, destination, REPLY_PATIENCE)
        });
        let events = events.transpose().context(UNUSABLE)?;

        // A runtime that waits at start-up for a debugger or monitor takes sessions, but writes nothing yet.
        if !self.wait_until(|| code.iter().chain(&events).all(Session::has_begun)) {
            bail!("its runtime had not started yet");
        }
        let served = self.serve_requests(&socket, &mut code);
        let stop =
            |session: Option<Session>, patience| session.map_or(Ok(()), |it| it.stop(&socket, patience));
        let stopped = stop(events, RUNDOWN_PATIENCE).and(stop(code, REPLY_PATIENCE));
        served.and(stopped.context("its events could not be read to their end"))
    }

    fn serve_requests(&mut self, socket: &DiagnosticSocket, code: &mut Option<Session>) -> Result<()> {
        let may_list = self.may_list();
        match &self.order.code {
            Some(listing) if may_list => self.rundown(socket, &listing.rundown, Rundown::Full)?,
            // A collector that has gone needs no report.
            Some(_) => _ = Report::Unlisted.send(),
            None => {}
        }
        // This lists every method too.
        if self.order.enable_perf_map && self.may_list() {
            // A runtime before .NET 8 refuses, and the events serve all the same.
            let _ = socket.ask(&Message::enable_perf_map(), REPLY_PATIENCE);
        }
        for request in std::mem::take(&mut self.backlog).into_iter().chain(self.requests.clone()) {
            let (file, extent) = match request {
                Request::Rundown(file, extent) => (file, extent),
                Request::Renew(listing) => {
                    let old = code.replace(self.follow_code(socket, &listing.live)?);
                    old.map_or(Ok(()), |session| session.stop(socket, RUNDOWN_PATIENCE))?;
                    self.unloads.follow(&listing.live);
                    (listing.rundown, Rundown::Full)
                }
            };
            if self.may_list() {
                self.rundown(socket, &file, extent)?;
            }
        }
        Ok(())
    }

    fn may_list(&mut self) -> bool {
        self.order.force_rundown || !self.unloads.may_be_recent()
    }

    /// Undoes what a collector's launch did to spare the runtime a rundown at exit.
    fn allow_rundowns(&self, socket: &DiagnosticSocket) {
        let (pid, name) = (self.order.pid, launch::RUNDOWN_VARIABLE);
        if proc::variable(pid, name).as_deref() == Some("0") && launch::is_announced_to(pid) {
            // If it refuses, the empty listing is reported.
            let _ = socket.ask(&Message::set_variable(name, "1"), REPLY_PATIENCE);
        }
    }

    fn tracing(&self, providers: Vec<Provider>, eighths: u64) -> Tracing {
        let buffer_megabytes = buffer_megabytes(self.order.pid, eighths);
        Tracing { providers, buffer_megabytes, rundown: None, stacks: false }
    }

    fn follow_code(&self, socket: &DiagnosticSocket, file: &str) -> io::Result<Session> {
        let tracing = self.tracing(vec![Subscription::CODE.into()], CODE_EIGHTHS);
        Session::start(socket, &tracing, &Destination::File(file.to_owned()), REPLY_PATIENCE)
    }

    /// A session that is stopped at once lists what there is.
    fn rundown(&self, socket: &DiagnosticSocket, file: &str, extent: Rundown) -> Result<()> {
        let nothing = Subscription { keywords: 0, level: 4, ..Subscription::CODE };
        let rest = 8 - CODE_EIGHTHS - self.order.events.as_ref().map_or(0, |_| EVENTS_EIGHTHS);
        let tracing =
            Tracing { rundown: Some(extent), stacks: true, ..self.tracing(vec![nothing.into()], rest) };
        Session::start(socket, &tracing, &Destination::File(file.to_owned()), REPLY_PATIENCE)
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
            let is_past_start_up =
                obstacle.is_empty() && (age > START_UP || unloads::finalizer_thread(pid).is_some());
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
                Ok(request) => self.backlog.push(request),
                Err(RecvTimeoutError::Timeout) => pause = (pause * 2).min(Duration::from_millis(50)),
                Err(RecvTimeoutError::Disconnected) => return false,
            }
        }
        true
    }
}
