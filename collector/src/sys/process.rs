//! Settings of the collector's own process, and of the one that it launches.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{ForkResult, Pid, setgid, setgroups, setuid};

use crate::user::User;

/// The resource limits that the collector started with.
#[derive(Clone, Copy)]
pub(crate) struct Limits([(Resource, Option<(u64, u64)>); 2]);

impl Limits {
    /// Raises the soft limits on open files and locked memory to the hard ones, and returns the old.
    pub(crate) fn raise() -> Self {
        Self([Resource::RLIMIT_NOFILE, Resource::RLIMIT_MEMLOCK].map(|resource| {
            (resource, getrlimit(resource).ok().filter(|&(_, hard)| setrlimit(resource, hard, hard).is_ok()))
        }))
    }
}

/// Makes `command` start with the given limits, and as `user` if there is one.
pub(crate) fn before_exec(command: &mut Command, Limits(limits): Limits, user: Option<User>) {
    let prepare = move || {
        for (resource, limit) in limits {
            limit.map_or(Ok(()), |(soft, hard)| setrlimit(resource, soft, hard))?;
        }
        if let Some(user) = &user {
            setgroups(&user.groups)?;
            setgid(user.gid)?;
            setuid(user.uid)?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls: it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// Lets the calling thread run ahead of busy ones, if that is permitted. It takes no more CPU for it.
pub(crate) fn raise_thread_priority() {
    // SAFETY: the call takes plain numbers. On Linux, 0 means this thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -10) };
}

/// Stack copies are allocated and freed in bursts. By default glibc would return them to the kernel each time,
/// and fault them in again.
pub(crate) fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls only set numbers in the allocator, under its own lock.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}

/// Copies the process, and returns the copy's pid to the original. It refuses once there is a second thread.
pub(crate) fn fork() -> Result<Option<Pid>, Errno> {
    if crate::machine::proc::threads(std::process::id()).len() > 1 {
        return Err(Errno::EDEADLK);
    }
    // SAFETY: with one thread, no lock can be held by a thread that the copy lacks.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Some(child)),
        ForkResult::Child => Ok(None),
    }
}
