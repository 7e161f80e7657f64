//! Finds a process's diagnostics socket from outside its namespaces, and makes sure who answers on it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use super::ipc::Message;
use crate::machine::proc;
use crate::machine::root::{self, Root};

const PREFIX: &str = "dotnet-diagnostic-";

/// The runtime cuts a longer path to this length, and with it the name.
const MAX_PATH: usize = 107;

/// Commands that arrive before this age, while a runtime starts, have crashed it.
pub(super) const TENDER_AGE: Duration = Duration::from_millis(250);

/// By this age a runtime has made its socket, if it ever will.
pub(super) const START_UP: Duration = Duration::from_secs(5);

pub(crate) struct DiagnosticSocket {
    pid: u32,
    handle: File,
}

impl DiagnosticSocket {
    /// Goes by the sockets that the process listens on, so a file left by another is never tried.
    pub(crate) fn find(pid: u32) -> Option<Self> {
        let mut listening = proc::listening_sockets(pid);
        listening.retain(|(_, path)| {
            let name = path.rsplit('/').next().unwrap_or_default();
            name.starts_with(PREFIX) || path.len() == MAX_PATH && PREFIX.starts_with(name)
        });
        listening.first()?;
        let (_, path) =
            proc::open_sockets(pid).find_map(|open| listening.iter().find(|(inode, _)| *inode == open))?;
        let handle = Root::of_process(pid).ok()?.locate(path.as_ref()).ok()?;
        handle.metadata().ok()?.file_type().is_socket().then_some(Self { pid, handle })
    }

    /// Why [`find`](Self::find) found none, and the cure.
    pub(crate) fn explain_absence(pid: u32) -> String {
        let is_off = |setting: &&str| proc::dotnet_setting(pid, setting).as_deref() == Some("0");
        match ["EnableDiagnostics", "EnableDiagnostics_IPC"].into_iter().find(is_off) {
            Some(setting) => format!(
                "it has no diagnostics socket, because DOTNET_{setting} is 0. Start it without that, or, for \
                 names alone, with DOTNET_PerfMapEnabled=3"
            ),
            None => crate::targets::private_denial(pid).unwrap_or_else(|| {
                "it has no diagnostics socket: its temporary folder is read-only, or was emptied. Start it with a \
                 writable /tmp (`--tmpfs /tmp`) or TMPDIR"
                    .to_owned()
            }),
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    /// Returns the reply, and the connection on which a session's events follow.
    pub(crate) fn ask(&self, message: &Message, patience: Duration) -> io::Result<(Vec<u8>, UnixStream)> {
        let connection = self.connect(patience)?;
        let reply = message.exchange(&connection).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::Error::other(format!("it did not answer within {patience:?}")),
            _ => error,
        })?;
        Ok((reply, connection))
    }

    fn connect(&self, patience: Duration) -> io::Result<UnixStream> {
        let connection = socket::socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC, None)?;
        let connection = UnixStream::from(connection);
        connection.set_read_timeout(Some(patience))?;
        connection.set_write_timeout(Some(patience))?;
        socket::connect(connection.as_raw_fd(), &UnixAddr::new(&root::path_of(&self.handle))?)?;
        // The target controls the path, and may have put anybody's socket there.
        match socket::getsockopt(&connection, sockopt::PeerCredentials)?.pid().cast_unsigned() {
            peer if peer == self.pid => Ok(connection),
            peer => Err(io::Error::other(format!("process {peer} listens in its place"))),
        }
    }
}
