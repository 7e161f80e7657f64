//! A command that the collector starts, and never holds up.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use perfbridge_clr::Subscription;
use tempfile::TempDir;

use crate::cli::CaptureArgs;
use crate::machine::root::Root;
use crate::sampling::Sampler;
use crate::sys::{self, Limits};
use crate::user::User;

/// Ctrl+C reaches the command too, and it gets this long to end by itself.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Launched {
    child: Child,
    status: Option<ExitStatus>,
}

/// Where launched .NET programs write their own events, from their first method on.
pub(crate) struct EventFolder {
    /// Opened before the command's user gets it, who could put anything in its place.
    root: Root,
    folder: TempDir,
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
        if let Some(User { name, home, .. }) = &user {
            let variables = [("USER", name), ("LOGNAME", name), ("HOME", home)];
            command.envs(variables.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?))));
        }
        let events = EventFolder::create(user.as_ref());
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

impl EventFolder {
    /// `None` if the user has set up EventPipe already, or there is nowhere to write. The socket serves then.
    fn create(user: Option<&User>) -> Option<Self> {
        let is_set = |prefix| std::env::var_os(format!("{prefix}_EnableEventPipe")).is_some();
        if is_set("DOTNET") || is_set("COMPlus") {
            return None;
        }
        let folder = crate::output::temporary_folder().ok()?;
        let root = Root::at(folder.path()).ok()?;
        if let Some(user) = user {
            nix::unistd::chown(folder.path(), Some(user.uid), Some(user.gid)).ok()?;
        }
        Some(Self { root, folder })
    }

    fn announce(&self, command: &mut Command) {
        command
            .env("DOTNET_EnableEventPipe", "1")
            .env("DOTNET_EventPipeOutputStreaming", "1")
            // Every method is reported as it is compiled, so a rundown would only delay the exit.
            .env("DOTNET_EventPipeRundown", "0")
            .env("DOTNET_EventPipeConfig", Subscription::CODE.to_string())
            .env("DOTNET_EventPipeOutputPath", self.folder.path().join("{pid}.nettrace"));
    }

    /// Takes the file of process `pid`, if it has one by now. Unlinking it leaves the name to the pid's next owner.
    pub(crate) fn claim(&self, pid: u32) -> Option<File> {
        let name = format!("{pid}.nettrace");
        let file = self.root.open(&name).ok()?;
        let _ = nix::unistd::unlinkat(&self.root, name.as_str(), nix::unistd::UnlinkatFlags::NoRemoveDir);
        Some(file)
    }
}
