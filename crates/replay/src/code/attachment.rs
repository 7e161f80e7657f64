//! Whether a process's runtime can be read: tries until it has started, and gives up on a wrong layout.

use perfbridge_clr::memory::{AttachError, Refusal, Runtime};
use rustc_hash::FxHashSet;

/// A runtime that is being loaded looks damaged for a moment. So it must fail this often, this far apart.
const ATTEMPTS: u32 = 10;
const ATTEMPT_INTERVAL: u64 = 100_000_000;

/// The layout is given up once this many permanent methods were refused, if that is over 1% of them.
const MIN_REFUSALS: usize = 8;

/// Opens a runtime for reading.
pub(super) type Attach = Box<dyn FnMut() -> Result<Runtime, AttachError> + Send>;

pub(super) struct Attachment {
    attach: Attach,
    pub(super) runtime: Result<Runtime, AttachError>,
    failures: u32,
    next_attempt: u64,
    pub(super) named: usize,
    /// The permanent bodies that were refused, or the addresses for which none was found.
    refused: FxHashSet<u64>,
}

impl Attachment {
    pub(super) fn new(attach: Attach) -> Self {
        let (runtime, refused) = (Err(AttachError::Starting), FxHashSet::default());
        Self { attach, runtime, failures: 0, next_attempt: 0, named: 0, refused }
    }

    pub(super) fn status(&mut self, now: u64) -> Result<(), AttachError> {
        if matches!(self.runtime, Err(AttachError::Starting)) && now >= self.next_attempt {
            self.runtime = match (self.attach)() {
                Err(AttachError::WrongLayout(_)) if self.failures + 1 < ATTEMPTS => {
                    (self.failures, self.next_attempt) = (self.failures + 1, now + ATTEMPT_INTERVAL);
                    Err(AttachError::Starting)
                }
                outcome => outcome,
            };
        }
        self.runtime.as_ref().map(drop).map_err(|&error| error)
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.failures > 0 && matches!(self.runtime, Err(AttachError::Starting))
    }

    /// A wrong layout still names most methods rightly, so the self-test goes on for as long as the capture.
    pub(super) fn count_refusal(&mut self, (place, refusal): (u64, Refusal)) {
        if !self.runtime.as_ref().is_ok_and(Runtime::is_readable) {
            self.runtime = Err(AttachError::Unreadable);
            return;
        }
        self.refused.insert(place);
        if self.refused.len() >= MIN_REFUSALS && self.refused.len() * 100 > self.named {
            self.runtime = Err(AttachError::WrongLayout(refusal));
        }
    }
}
