//! Has launched .NET programs write their own events, from their first method on.

use std::fs::File;
use std::process::{Child, Command};

use perfbridge_clr::{Subscription, Topic};
use tempfile::TempDir;

use super::janitor;
use crate::cli::CaptureArgs;
use crate::dotnet::{self, Selection};
use crate::machine::proc;
use crate::machine::root::{self, Root};
use crate::output::TEMPORARY_PREFIX;
use crate::user::User;

const OUTPUT_PATH: &str = "DOTNET_EventPipeOutputPath";

/// The runtime applies it to every session, for as long as it lives.
pub(crate) const RUNDOWN_VARIABLE: &str = "DOTNET_EventPipeRundown";

/// Whether the process has the variables that a collector gives its command.
pub(crate) fn is_announced_to(pid: u32) -> bool {
    proc::variable(pid, OUTPUT_PATH).is_some_and(|path| path.contains(TEMPORARY_PREFIX))
}

pub(crate) struct EventFolder {
    /// Opened before the command's user gets it, who could put anything in its place.
    root: Root,
    folder: TempDir,
    _janitor: Option<Child>,
    /// What they write besides the events of code.
    pub(crate) selection: Selection,
    /// Some that were selected must come through the socket, and so begin later.
    pub(crate) leaves_events_out: bool,
}

impl EventFolder {
    /// `None` if the user has set up EventPipe already, or there is nowhere to write. The socket serves then.
    ///
    /// A runtime writes its own file until it exits. So a flight recorder has none, and a command that is
    /// meant to outlive its capture puts only compilations in it.
    pub(super) fn create(args: &CaptureArgs, user: Option<&User>) -> Option<Self> {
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
        let wanted = selection.clone();
        if args.duration.is_some() || args.callers_stderr.is_some() {
            selection.topics.retain(|&topic| topic == Topic::Jit);
            selection.providers.clear();
        }
        let janitor = janitor::start(folder.path()).ok();
        let leaves_events_out = !wanted.without(&selection).is_empty();
        Some(Self { root, folder, selection, leaves_events_out, _janitor: janitor })
    }

    pub(super) fn announce(&self, command: &mut Command) {
        let mut selection = self.selection.clone();
        selection.providers.push(Subscription::CODE.into());
        let providers: Vec<_> = selection.merged().iter().map(ToString::to_string).collect();
        // It starts in the collector's cgroup, and may get a second session through its socket.
        let megabytes = dotnet::buffer_megabytes(std::process::id(), 4);
        command
            .env("DOTNET_EnableEventPipe", "1")
            .env("DOTNET_EventPipeOutputStreaming", "1")
            // Every method is reported as it is compiled, so unless there are stacks with precompiled ones
            // to name, a rundown would only delay the exit. A relay turns it on again.
            .env(RUNDOWN_VARIABLE, if self.selection.needs_stacks() { "1" } else { "0" })
            .env("DOTNET_EventPipeCircularMB", format!("{megabytes:x}"))
            .env("DOTNET_EventPipeConfig", providers.join(","))
            .env(OUTPUT_PATH, self.folder.path().join("{pid}.nettrace"));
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
