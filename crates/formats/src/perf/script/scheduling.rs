//! The text of the scheduler's tracepoints.

use memchr::memmem;

use super::header::{first_word, integer};
use crate::perf::switches::Scheduling;

pub(super) fn parse(event: &[u8], details: &[u8]) -> Option<Scheduling> {
    match event.strip_prefix(b"sched:")? {
        b"sched_switch" => {
            let (previous, next) = details.split_at(memmem::find(details, b" ==> ")?);
            let state =
                field(previous, "prev_state=").or_else(|| previous.rsplit(|&byte| byte == b' ').next());
            Some(Scheduling::Switch {
                previous: thread_id(previous, " prev_pid=")?,
                state: *state?.first()?,
                next: thread_id(next, " next_pid=")?,
            })
        }
        b"sched_wakeup" => thread_id(details, " pid=").map(Scheduling::Wakeup),
        _ => None,
    }
}

fn field<'a>(text: &'a [u8], key: &str) -> Option<&'a [u8]> {
    Some(first_word(&text[memmem::rfind(text, key.as_bytes())? + key.len()..]).0)
}

/// From `key=43`, or from the `name:43 [120]` that libtraceevent's plug-in prints instead.
fn thread_id(text: &[u8], key: &str) -> Option<u32> {
    let before_priority = |at: usize| integer(text[..at].rsplit(|&byte| byte == b':').next()?);
    let id = field(text, key)
        .and_then(integer)
        .or_else(|| memmem::find_iter(text, b" [").take(8).find_map(before_priority));
    id?.try_into().ok()
}
