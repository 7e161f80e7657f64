//! Whom the command line asks to sample.

use std::io::ErrorKind;

use anyhow::{Result, bail, ensure};

use crate::cli::{CaptureArgs, TargetArgs};
use crate::machine::proc::{self, Status};

pub(crate) enum Target {
    Everything,
    Processes(Vec<Running>),
    /// It has yet to be started.
    Command,
}

/// One process, told apart from any that gets its pid later.
#[derive(Clone, Debug)]
pub(crate) struct Running {
    pub(crate) pid: u32,
    pub(crate) name: String,
    start_time: u64,
}

impl Running {
    pub(crate) fn find(pid: u32) -> Option<Self> {
        let stat = proc::stat(pid).filter(proc::is_running)?;
        Some(Self { pid, name: stat.comm, start_time: stat.starttime })
    }

    pub(crate) fn has_exited(&self) -> bool {
        Self::find(self.pid).is_none_or(|now| now.start_time != self.start_time)
    }
}

pub(crate) fn resolve(args: &CaptureArgs) -> Result<Target> {
    ensure!(
        proc::matches_own_namespace(),
        "/proc is missing, or belongs to another pid namespace. Mount one: mount -t proc proc /proc"
    );
    if !args.command.is_empty() {
        return Ok(Target::Command);
    }
    let processes = named_processes(&args.target)?;
    Ok(if processes.is_empty() { Target::Everything } else { Target::Processes(processes) })
}

/// The processes that `--pid` and `--process` name, each once.
pub(crate) fn named_processes(args: &TargetArgs) -> Result<Vec<Running>> {
    let mut found = args.pid.iter().map(|&pid| by_pid(pid)).collect::<Result<Vec<_>>>()?;
    for name in &args.process {
        let others = proc::processes().into_iter().filter(|&pid| pid != std::process::id());
        let matching: Vec<_> =
            others.filter_map(Running::find).filter(|process| is_called(process, name)).collect();
        ensure!(!matching.is_empty(), "no process is called '{name}'. `collector ps` lists those in sight");
        found.extend(matching);
    }
    found.sort_by_key(|process| process.pid);
    found.dedup_by_key(|process| process.pid);
    Ok(found)
}

/// A thread's id stands for its process.
fn by_pid(pid: u32) -> Result<Running> {
    match Status::of(pid).and_then(|status| status.pid()).and_then(Running::find) {
        Some(process) => Ok(process),
        None => bail!(
            "there is no process {pid}. `collector ps` lists those in sight; in a container, pids differ \
             from the host's"
        ),
    }
}

/// By the kernel's name, the program's file, or the assembly that `dotnet` runs.
fn is_called(process: &Running, wanted: &str) -> bool {
    let line = proc::command_line(process.pid);
    let mut files = line.iter().map(|word| word.rsplit('/').next().unwrap_or(word));
    let program = files.next();
    let assembly = files.find(|file| file.ends_with(".dll")).filter(|_| program == Some("dotnet"));
    let names =
        [Some(&*process.name), program, assembly, assembly.and_then(|file| file.strip_suffix(".dll"))];
    names.into_iter().flatten().any(|name| name.eq_ignore_ascii_case(wanted))
}

/// Why the process's mappings cannot be read, without which none of its frames has a name.
pub(crate) fn denial(pid: u32) -> Option<String> {
    std::fs::File::open(format!("/proc/{pid}/maps"))
        .err()
        .filter(|error| error.kind() == ErrorKind::PermissionDenied)?;
    let owner = Status::of(pid)?.uid()?;
    Some(format!(
        "no permission to look into process {pid}, which runs as uid {owner} while the collector runs as uid {}. \
         Run the collector with sudo; in a container, add `--cap-add SYS_PTRACE`",
        nix::unistd::geteuid()
    ))
}
