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
    /// The self-tests that have failed in a row.
    failures: u32,
    /// From a failed check of the layout, until a self-test passes or the failure is acknowledged.
    pub(super) is_in_doubt: bool,
    next_attempt: u64,
    pub(super) named: usize,
    /// The permanent bodies that were refused, or the addresses for which none was found.
    refused: FxHashSet<u64>,
}

impl Attachment {
    pub(super) fn new(attach: Attach) -> Self {
        let (runtime, refused) = (Err(AttachError::Starting), FxHashSet::default());
        Self { attach, runtime, failures: 0, is_in_doubt: false, next_attempt: 0, named: 0, refused }
    }

    pub(super) fn status(&mut self, now: u64) -> Result<(), AttachError> {
        if matches!(self.runtime, Err(AttachError::Starting)) && now >= self.next_attempt {
            match (self.attach)() {
                Err(AttachError::WrongLayout(_)) if self.failures + 1 < ATTEMPTS => self.try_again_later(now),
                Ok(runtime) => (self.runtime, self.failures, self.is_in_doubt) = (Ok(runtime), 0, false),
                Err(error) => self.runtime = Err(error),
            }
        }
        self.runtime.as_ref().map(drop).map_err(|&error| error)
    }

    /// Why it will never be read, if so.
    pub(super) fn acknowledge_failure(&mut self) -> Option<AttachError> {
        let error = *self.runtime.as_ref().err().filter(|&&error| error != AttachError::Starting)?;
        self.is_in_doubt = false;
        Some(error)
    }

    /// A wrong layout still names most methods rightly, so the self-test goes on for as long as the capture.
    pub(super) fn count_refusal(&mut self, (place, refusal): (u64, Refusal), now: u64) {
        let Some(runtime) = self.runtime.as_mut().ok().filter(|runtime| runtime.is_readable()) else {
            self.runtime = Err(AttachError::Unreadable);
            return;
        };
        if !self.refused.insert(place) || self.refused.len() * 100 <= self.named {
            return;
        }
        if self.refused.len() >= MIN_REFUSALS {
            (self.runtime, self.is_in_doubt) = (Err(AttachError::WrongLayout(refusal)), true);
        } else if runtime.self_test().is_err() {
            // It passed at attach for want of methods, and a small app never has enough refusals.
            self.try_again_later(now);
        }
    }

    fn try_again_later(&mut self, now: u64) {
        (self.runtime, self.is_in_doubt) = (Err(AttachError::Starting), true);
        (self.failures, self.next_attempt) = (self.failures + 1, now + ATTEMPT_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_layout_is_in_doubt_from_its_first_failure_until_that_is_acknowledged() {
        let wrong = AttachError::WrongLayout(Refusal::Unreadable);
        let mut attachment = Attachment::new(Box::new(move || Err(wrong)));
        assert!(!attachment.is_in_doubt);
        for attempt in 1..u64::from(ATTEMPTS) {
            assert_eq!(attachment.status(attempt * ATTEMPT_INTERVAL), Err(AttachError::Starting));
            assert!(attachment.acknowledge_failure().is_none() && attachment.is_in_doubt);
        }
        assert_eq!(attachment.status(u64::MAX), Err(wrong));
        assert!(attachment.is_in_doubt, "nothing has replaced it yet");
        assert!(attachment.acknowledge_failure() == Some(wrong) && !attachment.is_in_doubt);
    }
}
