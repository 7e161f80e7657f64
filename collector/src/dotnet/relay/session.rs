//! One EventPipe session, with the thread that reads it.

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crossbeam_channel::Receiver;

use crate::dotnet::ipc::{Message, Tracing};
use crate::dotnet::socket::DiagnosticSocket;
use crate::machine::proc;

/// The most that one session may put on the disk.
const MAX_SIZE: u64 = 8 << 30;

pub(super) struct Session {
    id: Vec<u8>,
    connection: UnixStream,
    file: File,
    copied: Receiver<io::Result<u64>>,
}

impl Session {
    pub(super) fn start(
        socket: &DiagnosticSocket,
        tracing: &Tracing,
        file: &str,
        patience: Duration,
    ) -> io::Result<Self> {
        let file = File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(file)?;
        let (id, connection) = match socket.ask(&Message::start(tracing), patience) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                socket.ask(&Message::start(&Tracing { stacks: true, ..tracing.clone() }), patience)
            }
            started => started,
        }?;
        connection.set_read_timeout(None)?;
        let (source, mut destination) = (connection.try_clone()?, file.try_clone()?);
        let (sender, copied) = crossbeam_channel::bounded(1);
        std::thread::Builder::new().spawn(move || {
            let result = io::copy(
                &mut io::BufReader::with_capacity(64 << 10, (&source).take(MAX_SIZE)),
                &mut destination,
            );
            // Once nobody reads, the runtime's writes must fail rather than block.
            let _ = source.shutdown(Shutdown::Both);
            sender.send(result)
        })?;
        Ok(Self { id, connection, file, copied })
    }

    /// Whether the runtime has written anything, or has ended the session.
    pub(super) fn has_begun(&self) -> bool {
        !self.copied.is_empty() || self.file.metadata().is_ok_and(|file| file.len() > 0)
    }

    pub(super) fn stop(self, socket: &DiagnosticSocket, patience: Duration) -> io::Result<()> {
        if proc::stat(socket.pid()).is_some_and(|stat| matches!(stat.state, 'T' | 't')) {
            return Err(io::Error::other("it was stopped"));
        }
        let has_ended = self.copied.try_recv().ok();
        // Even a session that nobody reads any more keeps a thread in older runtimes, until it is stopped.
        let stopped = socket.ask(&Message::stop(self.id.clone()), patience);
        let wait = if stopped.is_ok() { patience } else { Duration::from_millis(100) };
        match has_ended.or_else(|| self.copied.recv_timeout(wait).ok()) {
            Some(Err(error)) if error.kind() != io::ErrorKind::ConnectionReset => Err(error),
            Some(_) => Ok(()),
            None => stopped.and(Err(io::ErrorKind::TimedOut.into())),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.connection.shutdown(Shutdown::Both);
    }
}
