//! A command that the collector starts, and never holds up.

mod event_folder;
pub(crate) mod janitor;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

pub(crate) use self::event_folder::{EventFolder, RUNDOWN_VARIABLE, is_announced_to};
use crate::cli::CaptureArgs;
use crate::sampling::Sampler;
use crate::sys::{self, Limits};
use crate::user::User;

/// Ctrl+C reaches the command too, and it gets this long to end by itself.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Launched {
    child: Child,
    status: Option<ExitStatus>,
}

impl Launched {
    pub(crate) fn start(
        args: &CaptureArgs,
        limits: Limits,
        sampler: &mut Sampler,
    ) -> Result<(Self, Option<EventFolder>)> {
        let (program, arguments) = args.command.split_first().context("no command was given")?;
        let user = User::behind_sudo().filter(|_| !args.as_root);
        let mut command = Command::new(program);
        command.args(arguments);
        if args.name == Path::new("-") {
            command.stdout(std::io::stderr());
        }
        if let Some(stderr) = &args.callers_stderr {
            command.stderr(stderr.try_clone()?);
        }
        if let Some(User { name, home, .. }) = &user {
            let variables = [("USER", name), ("LOGNAME", name), ("HOME", home)];
            command.envs(variables.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?))));
        }
        if args.enable_perf_map {
            command.env("DOTNET_PerfMapEnabled", "3");
        }
        let events = EventFolder::create(args, user.as_ref());
        if let Some(events) = &events {
            events.announce(&mut command);
        }
        let hint = match &user {
            Some(user) => {
                format!("It runs as uid {}, with sudo's PATH: give its whole path, or --as-root", user.uid)
            }
            None => "Check its name and PATH".to_owned(),
        };
        sys::before_exec(&mut command, limits, user);
        let child = sampler.launch(&mut command)?;
        let child = child.map_err(|error| anyhow!("cannot run {}: {error}. {hint}", program.display()))?;
        Ok((Self { child, status: None }, events))
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.status = self.status.or_else(|| self.child.try_wait().ok()?);
        self.status.is_some()
    }

    pub(crate) fn allow_to_exit(&mut self) {
        let start = Instant::now();
        while !self.has_exited() && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// What became of it, as a sentence.
    pub(crate) fn outcome(&mut self) -> String {
        self.has_exited();
        match self.status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("The command exited with status {code}."),
            Some((_, signal)) => format!("The command was ended by signal {}.", signal.unwrap_or_default()),
            None => format!("The command is still running, as process {}.", self.child.id()),
        }
    }
}
