//! Tells whether a runtime is unloading assemblies, and so must not be asked for a rundown.
//!
//! A rundown that meets a half-unloaded assembly crashes .NET 8 and 10. Nothing outside the process can keep
//! the two apart, so the most that can be done is to leave alone a process in which unloads are frequent.

use std::fs::File;
use std::time::Duration;

use perfbridge_clr::ClrEvent;
use perfbridge_clr::nettrace::Parser;

use crate::clock::Clock;
use crate::machine::proc;
use crate::tail::Tail;

/// How long a process that may be unloading is listened to first. Events are flushed every 100 ms.
pub(super) const WATCH: Duration = Duration::from_millis(300);

/// An unload longer ago than this holds no rundown back.
const CALM: u64 = 5_000_000_000;

/// The finalizer thread runs about half this often while a runtime starts.
const FEW_RUNS: u64 = 20;

/// Assemblies are unloaded on the finalizer thread. So if that has hardly run, few can have been.
pub(super) fn may_be_frequent(pid: u32) -> bool {
    let runs = finalizer_thread(pid).and_then(proc::runs).filter(|runs| runs.count > 0);
    runs.is_none_or(|runs| runs.count > FEW_RUNS)
}

pub(super) fn finalizer_thread(pid: u32) -> Option<u32> {
    proc::threads_named(pid, &[".NET Finalizer"]).next()
}

/// Follows a stream of one process's loader events.
pub(super) struct Unloads {
    stream: Option<(Tail, Parser)>,
    clock_offset: i64,
    /// On the stream's clock.
    latest: Option<u64>,
    /// The stream cannot be read, so it might tell of anything.
    is_deaf: bool,
}

impl Unloads {
    pub(super) fn new(pid: u32) -> Self {
        Self { stream: None, clock_offset: proc::monotonic_offset(pid), latest: None, is_deaf: false }
    }

    /// Goes on with the stream in `file`.
    pub(super) fn follow(&mut self, file: &str) {
        self.read();
        self.stream = File::open(file).ok().map(|file| (Tail::new(file, None), Parser::default()));
        self.is_deaf = self.stream.is_none();
    }

    pub(super) fn may_be_recent(&mut self) -> bool {
        self.read();
        let now = Clock::new().now().saturating_add_signed(self.clock_offset);
        self.is_deaf || self.latest.is_some_and(|time| now.saturating_sub(time) < CALM)
    }

    fn read(&mut self) {
        let Some((tail, parser)) = &mut self.stream else { return };
        let mut state = Ok(());
        // Without a copy to write, reading cannot fail.
        let _ = tail.read(u64::MAX, |bytes| {
            if state.is_ok() {
                state = parser.feed(bytes, |event| {
                    if matches!(event.clr(), Some(ClrEvent::ModuleUnload(_))) {
                        self.latest = self.latest.max(Some(event.time));
                    }
                });
            }
        });
        self.is_deaf = self.stream.take_if(|_| state.is_err()).is_some();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_cannot_be_read_holds_rundowns_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut unloads = Unloads::new(std::process::id());
        unloads.follow(file.path().to_str().unwrap());
        assert!(!unloads.may_be_recent());
        std::fs::write(&file, [b'x'; 100]).unwrap();
        assert!(unloads.may_be_recent() && unloads.may_be_recent());
        unloads.follow("/no/such/file");
        assert!(unloads.may_be_recent());
    }
}
