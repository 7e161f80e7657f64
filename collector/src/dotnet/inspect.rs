//! What `ps` and `doctor` tell of a .NET process.

use std::io::ErrorKind;
use std::time::Duration;

use perfbridge_replay::Mapping;

use super::ipc::{self, Message};
use super::socket::{DiagnosticSocket, TENDER_AGE};
use crate::machine::proc;

const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Inspected {
    pub(crate) version: Option<String>,
    /// Why it cannot be asked for its methods, and the cure.
    pub(crate) obstacle: Option<String>,
}

/// `None` unless the process runs .NET. It is asked for its version, which starts no session in it.
pub(crate) fn inspect(pid: u32) -> Option<Inspected> {
    let mappings = proc::executable_mappings(pid).unwrap_or_default();
    let has_runtime = mappings.iter().any(Mapping::is_dotnet) || has_runtime_thread(pid);
    let answer = has_runtime.then(|| ask_version(pid))?;
    let by_folder = || {
        mappings.iter().find_map(|mapping| {
            let folder = mapping.file_path().strip_suffix("/libcoreclr.so")?;
            Some(folder.rsplit_once("/Microsoft.NETCore.App/")?.1.to_owned())
        })
    };
    let version = by_folder().or_else(|| answer.clone().ok()?);
    Some(Inspected { version, obstacle: answer.err() })
}

/// Anybody may read a thread's name, so this works without permission to look into the process.
fn has_runtime_thread(pid: u32) -> bool {
    const FIRST_THREADS: usize = 8;
    let threads = proc::threads(pid).into_iter().skip(1).take(FIRST_THREADS);
    threads.filter_map(proc::stat).any(|thread| thread.comm.starts_with(".NET "))
}

fn ask_version(pid: u32) -> Result<Option<String>, String> {
    let stat = proc::stat(pid).ok_or("it has exited")?;
    if matches!(stat.state, 'T' | 't') {
        return Err(format!("it is stopped. Continue it: kill -CONT {pid}"));
    }
    std::thread::sleep(TENDER_AGE.saturating_sub(proc::age(&stat)));
    let socket = DiagnosticSocket::find(pid).ok_or_else(|| DiagnosticSocket::explain_absence(pid))?;
    match socket.ask(&Message::process_info(), PATIENCE) {
        Ok((reply, _)) => Ok(ipc::runtime_version(&reply)),
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        Err(error) => Err(format!("its diagnostics socket could not be used: {error}")),
    }
}
