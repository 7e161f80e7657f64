//! One EventPipe session, with the thread that reads it.

use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::sink::{Destination, Sink};
use crate::dotnet::ipc::{Message, Rundown, Tracing};
use crate::dotnet::socket::DiagnosticSocket;
use crate::machine::{cgroup, proc};

/// A runtime that has events writes them every 100 ms.
const IDLE: Duration = Duration::from_millis(250);

pub(super) struct Session {
    id: Vec<u8>,
    connection: UnixStream,
    has_begun: Arc<AtomicBool>,
    copied: Receiver<io::Result<()>>,
    reader: Option<JoinHandle<io::Result<()>>>,
}

impl Session {
    pub(super) fn start(
        socket: &DiagnosticSocket,
        tracing: &Tracing,
        destination: &Destination,
        patience: Duration,
    ) -> io::Result<Self> {
        let mut sink = destination.open(socket.pid())?;
        let (id, connection) = match socket.ask(&Message::start(tracing), patience) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let rundown = tracing.rundown.and(Some(Rundown::Full));
                socket.ask(&Message::start(&Tracing { stacks: true, rundown, ..tracing.clone() }), patience)
            }
            started => started,
        }?;
        connection.set_read_timeout((!matches!(destination, Destination::File(_))).then_some(IDLE))?;
        let has_begun = Arc::<AtomicBool>::default();
        let (source, begun) = (connection.try_clone()?, Arc::clone(&has_begun));
        let (sender, copied) = crossbeam_channel::bounded(1);
        let reader = std::thread::Builder::new().spawn(move || {
            let result = copy(&source, &mut *sink, &begun);
            // Once nobody reads, the runtime's writes must fail rather than block.
            let _ = source.shutdown(Shutdown::Both);
            let _ = sender.send(result);
            sink.finish()
        })?;
        Ok(Self { id, connection, has_begun, copied, reader: Some(reader) })
    }

    /// Whether the runtime has written anything, or has ended the session.
    pub(super) fn has_begun(&self) -> bool {
        !self.copied.is_empty() || self.has_begun.load(Ordering::Relaxed)
    }

    pub(super) fn stop(mut self, socket: &DiagnosticSocket, patience: Duration) -> io::Result<()> {
        if proc::stat(socket.pid()).is_some_and(|stat| matches!(stat.state, 'T' | 't')) {
            return Err(io::Error::other("it was stopped"));
        }
        if cgroup::is_frozen(socket.pid()) {
            return Err(io::Error::other("it was paused"));
        }
        let has_ended = self.copied.try_recv().ok();
        // Even a session that nobody reads any more keeps a thread in older runtimes, until it is stopped.
        let stopped = socket.ask(&Message::stop(self.id.clone()), patience);
        // A runtime that is exiting answers no more, but may still be writing its rundown.
        let is_deaf = stopped.as_ref().is_err_and(|error| error.kind() == ErrorKind::Other);
        let wait = if is_deaf { Duration::from_millis(100) } else { patience };
        match has_ended.or_else(|| self.copied.recv_timeout(wait).ok()) {
            Some(copied) => {
                copied.and(self.reader.take().and_then(|reader| reader.join().ok()).unwrap_or(Ok(())))
            }
            None => stopped.and(Err(ErrorKind::TimedOut.into())),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.connection.shutdown(Shutdown::Both);
    }
}

fn copy(mut source: &UnixStream, sink: &mut dyn Sink, has_begun: &AtomicBool) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match source.read(&mut buffer).map_err(|error| (error.kind(), error)) {
            Ok(0) | Err((ErrorKind::ConnectionReset, _)) => return Ok(()),
            Ok(length) => {
                has_begun.store(true, Ordering::Relaxed);
                sink.take(&buffer[..length])?;
            }
            Err((ErrorKind::WouldBlock, _)) => sink.idle()?,
            Err((ErrorKind::Interrupted, _)) => {}
            Err((_, error)) => return Err(error),
        }
    }
}
