//! A command that the collector starts, and never holds up.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use perfbridge_clr::{Subscription, Topic};
use tempfile::TempDir;

use crate::cli::CaptureArgs;
use crate::dotnet::{self, Selection};
use crate::machine::root::{self, Root};
use crate::output::TEMPORARY_PREFIX;
use crate::sampling::Sampler;
use crate::sys::{self, Limits};
use crate::user::User;

/// Ctrl+C reaches the command too, and it gets this long to end by itself.
const GRACE: Duration = Duration::from_secs(2);

/// The hidden command that runs [`remove_when_input_ends`].
pub(crate) const JANITOR_COMMAND: &str = "janitor";

pub(crate) fn remove_when_input_ends(folder: &Path) -> Result<()> {
    let is_ours = folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TEMPORARY_PREFIX));
    anyhow::ensure!(is_ours, "only the collector itself runs this command");
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    // After a normal end it has gone already.
    let _ = std::fs::remove_dir_all(folder);
    Ok(())
}

pub(crate) struct Launched {
    child: Child,
    status: Option<ExitStatus>,
    /// A runtime in it writes its own file, and cannot be told to stop.
    writes_events: bool,
}

/// Where launched .NET programs write their own events, from their first method on.
pub(crate) struct EventFolder {
    /// Opened before the command's user gets it, who could put anything in its place.
    root: Root,
    folder: TempDir,
    /// Removes the folder when its input ends, as it does even if the collector is killed.
    _janitor: Option<Child>,
    /// What they write besides the events of code.
    pub(crate) selection: Selection,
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
        Ok((Self { child, status: None, writes_events: events.is_some() }, events))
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
            None if self.writes_events => format!(
                "The command is still running, as process {}. If it is .NET, it writes events to a deleted \
                 temporary file until it exits; for a service, use --pid.",
                self.child.id()
            ),
            None => format!("The command is still running, as process {}.", self.child.id()),
        }
    }
}

impl EventFolder {
    /// `None` if the user has set up EventPipe already, or there is nowhere to write. The socket serves then.
    ///
    /// A runtime writes its own file until it exits. So a flight recorder has none, and a command that is
    /// meant to outlive its capture puts only compilations in it.
    fn create(args: &CaptureArgs, user: Option<&User>) -> Option<Self> {
        let is_set = |prefix| std::env::var_os(format!("{prefix}_EnableEventPipe")).is_some();
        if is_set("DOTNET") || is_set("COMPlus") || args.flight.plan().is_some() {
            return None;
        }
        let folder = crate::output::temporary_folder().ok()?;
        let root = Root::at(folder.path()).ok()?;
        if let Some(user) = user {
            nix::unistd::chown(folder.path(), Some(user.uid), Some(user.gid)).ok()?;
        }
        let mut selection = args.selection();
        // The runtime's sampler pauses it, so that must be a session that can be stopped.
        selection.topics.retain(|&topic| topic != Topic::ThreadSamples);
        if args.duration.is_some() || args.callers_stderr.is_some() {
            selection.topics.retain(|&topic| topic == Topic::Jit);
            selection.providers.clear();
        }
        let mut janitor = crate::commands::own_command(JANITOR_COMMAND);
        let janitor = janitor.arg(folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        Some(Self { root, folder, selection, _janitor: janitor })
    }

    fn announce(&self, command: &mut Command) {
        let mut selection = self.selection.clone();
        selection.providers.push(Subscription::CODE.into());
        let providers: Vec<_> = selection.merged().iter().map(ToString::to_string).collect();
        // It starts in the collector's cgroup, and may get a second session through its socket.
        let megabytes = dotnet::buffer_megabytes(std::process::id(), 2);
        command
            .env("DOTNET_EnableEventPipe", "1")
            .env("DOTNET_EventPipeOutputStreaming", "1")
            // Every method is reported as it is compiled, so unless there are stacks with precompiled ones
            // to name, a rundown would only delay the exit.
            .env("DOTNET_EventPipeRundown", if self.selection.needs_stacks() { "1" } else { "0" })
            .env("DOTNET_EventPipeCircularMB", format!("{megabytes:x}"))
            .env("DOTNET_EventPipeConfig", providers.join(","))
            .env("DOTNET_EventPipeOutputPath", self.folder.path().join("{pid}.nettrace"));
    }

    /// The pids of the processes whose files are waiting.
    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = u32> + use<> {
        let files = std::fs::read_dir(root::path_of(&self.root)).into_iter().flatten().flatten();
        files.filter_map(|file| file.file_name().to_str()?.strip_suffix(".nettrace")?.parse().ok())
    }

    /// Takes the file of process `pid`, if it has one by now. Unlinking it leaves the name to the pid's next owner.
    pub(crate) fn claim(&self, pid: u32) -> Option<File> {
        let name = format!("{pid}.nettrace");
        let file = self.root.open(&name).ok()?;
        let _ = nix::unistd::unlinkat(&self.root, name.as_str(), nix::unistd::UnlinkatFlags::NoRemoveDir);
        Some(file)
    }
}
