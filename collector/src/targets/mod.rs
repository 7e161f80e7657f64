//! Whom the command line asks to sample.

mod access;
mod group;

use std::fmt;

use anyhow::{Result, bail, ensure};

pub(crate) use self::access::{Denials, denial, private_denial};
use self::group::Group;
use crate::cli::{CaptureArgs, TargetArgs};
use crate::machine::proc::{self, Status};
use crate::sampling::Scope;

pub(crate) enum Target {
    Everything,
    Processes(Vec<Running>),
    Group(Group),
    /// It has yet to be started.
    Command,
}

impl Target {
    /// Whom to open events for, unless that is a command, which inherits them.
    pub(crate) fn scope(&self) -> Option<Scope> {
        match self {
            Self::Everything => Some(Scope::Everything),
            Self::Processes(_) => Some(Scope::Processes(self.pids())),
            Self::Group(group) => Some(Scope::Cgroup(group.cgroup.clone())),
            Self::Command => None,
        }
    }

    /// Those of its processes that are running already.
    pub(crate) fn pids(&self) -> Vec<u32> {
        match self {
            Self::Everything => proc::processes(),
            Self::Processes(processes) => processes.iter().map(|process| process.pid).collect(),
            Self::Group(group) => group.cgroup.members(),
            Self::Command => Vec::new(),
        }
    }

    pub(crate) fn has_exited(&self) -> bool {
        match self {
            Self::Processes(processes) => processes.iter().all(Running::has_exited),
            Self::Group(group) => group.has_ended(),
            Self::Everything | Self::Command => false,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Everything => f.write_str("every process"),
            Self::Processes(processes) => {
                let names: Vec<_> =
                    processes.iter().map(|process| format!("{} ({})", process.name, process.pid)).collect();
                f.write_str(&names.join(", "))
            }
            Self::Group(group) => f.write_str(&group.label),
            Self::Command => f.write_str("the command"),
        }
    }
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
    let target = running(&args.target)?;
    Ok(if args.command.is_empty() { target } else { Target::Command })
}

/// What the flags name among the processes that exist.
pub(crate) fn running(args: &TargetArgs) -> Result<Target> {
    ensure!(
        proc::matches_own_namespace(),
        "/proc is missing, or belongs to another pid namespace. Mount one: mount -t proc proc /proc"
    );
    match args {
        TargetArgs { container: Some(wanted), .. } => group::container(wanted),
        TargetArgs { cgroup: Some(path), .. } => Group::of_cgroup(path).map(Target::Group),
        _ if args.pid.is_empty() && args.process.is_empty() => Ok(Target::Everything),
        _ => named_processes(args).map(Target::Processes),
    }
}

/// The processes that `--pid` and `--process` name, each once.
fn named_processes(args: &TargetArgs) -> Result<Vec<Running>> {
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
