//! perf's warnings. With `2>&1` they land wherever stdout's buffer was last flushed, mostly inside a line.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Match, Regex};

/// Each alternative takes exactly the line ends that perf prints.
const WARNING: &str = r"(?x-u)
    Warning:\r?\n (?:
        Processed\ \d+\ [^\n]*\n \r?\n (?: Check\ IO/CPU\ overload!\r?\n \r?\n )?
      | \d+\ [^\n]*\n
    )?
  | Failed\ to\ open\ [^\n]*,\ continuing\ without\ symbols\r?\n
  | no\ symbols\ found\ in\ [^\n]*\n
  | \[\ perf\ \w+:\ [^\n]*\ \]\r?\n
  | addr2line:\ [^\n]*\n
  | BFD:\ [^\n]*\n";

/// How far past the end of a line a warning that starts in it may reach.
const REACH: usize = 200;

static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new(WARNING).expect("the pattern is valid"));

/// `text` without any warning.
pub(super) fn removed_from(text: &[u8]) -> Cow<'_, [u8]> {
    PATTERN.replace_all(text, b"")
}

/// The first warning that starts in the first `line` bytes of `text`.
pub(super) fn find(text: &[u8], line: usize) -> Option<Match<'_>> {
    PATTERN.find(&text[..text.len().min(line + REACH)]).filter(|found| found.start() < line)
}

/// If a warning starts in the first `line` bytes of `text`, moves what precedes it up to what follows it.
///
/// Gives where the text now starts, and how many line ends are gone.
pub(super) fn remove(text: &mut [u8], line: usize) -> Option<(usize, usize)> {
    let found = find(text, line)?;
    let (before, length) = (found.start(), found.len());
    let lines = memchr::memchr_iter(b'\n', found.as_bytes()).count();
    text.copy_within(..before, length);
    Some((length, lines))
}
