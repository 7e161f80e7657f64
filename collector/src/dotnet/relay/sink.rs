//! Where a session's stream goes.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use serde::{Deserialize, Serialize};

use super::lines::Lines;
use super::ring::Ring;
use crate::cli::Size;
use crate::flight::Flight;

/// The most that one session may put in one file.
const MAX_SIZE: u64 = perfbridge_clr::MAX_NETTRACE_SIZE;

/// Files are in the spool, and exist already.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Destination {
    /// All of it, unchanged.
    File(String),
    /// Its last seconds, in segments, while its triggers are watched for.
    Ring(String, Flight),
    /// A line of text for each event, to the relay's parent.
    Lines,
}

/// It may be slow, but must never wait for anybody: the runtime could not exit meanwhile.
pub(super) trait Sink: Send {
    fn take(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// The runtime has had nothing to write for a moment.
    fn idle(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The connection is closed, so this may wait.
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

impl Destination {
    pub(super) fn open(&self, pid: u32) -> io::Result<Box<dyn Sink>> {
        let open = |name| File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(name);
        Ok(match self {
            Self::File(name) => Box::new(Verbatim { file: open(name)?, size: 0 }),
            Self::Ring(name, flight) => Box::new(Ring::new(pid, (open(name)?, name.into()), flight)),
            Self::Lines => Box::new(Lines::start(pid)?),
        })
    }
}

struct Verbatim {
    file: File,
    size: u64,
}

impl Sink for Verbatim {
    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len() as u64;
        if self.size > MAX_SIZE {
            return Err(io::Error::other(format!(
                "they reached the limit of {}; use --keep-last",
                Size(MAX_SIZE)
            )));
        }
        self.file.write_all(bytes)
    }
}
