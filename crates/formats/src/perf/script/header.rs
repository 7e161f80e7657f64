//! The line that starts an event: `comm [pid/]tid [cpu] time: period event: details`, or any part of that.

use super::frame_line::FrameLine;
use super::warnings;
use crate::read::text;

/// The lines of a text's start in which its first event must be.
const LINES_SOUGHT: usize = 200;
/// A period is right-aligned in ten columns after a space. No thread id is padded so far.
const PERIOD_WIDTH: usize = 11;
/// An address is right-aligned in sixteen columns after a space.
const ADDRESS_WIDTH: usize = 17;

/// What tells a header from any other text, with the fields that `perf script -F` was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Timed,
    /// No time, but the event's name.
    Named,
    /// Neither: whatever comes before a frame.
    Plain,
    /// Neither, and no call chains: each line is an event that ends in its frame.
    Flat,
    /// There are no headers, and empty lines divide the stacks.
    FramesOnly,
}

impl Layout {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        let head = warnings::removed_from(head);
        // A thread's name may start as a comment does.
        let is_whole_header = |line: &[u8]| {
            Header::parse(line, Self::Timed).is_some_and(|it| it.tid.is_some() && it.event.is_some())
        };
        if head.split(|&byte| byte == b'\n').take(LINES_SOUGHT).any(is_whole_header) {
            return Some(Self::Timed);
        }
        let lines: Vec<_> =
            text::lines(&head).filter(|line| !is_side_record(line)).take(LINES_SOUGHT).collect();
        let is_frame = |line: &[u8]| line.starts_with(b"\t") && FrameLine::parse(line).is_some();
        let first_frame = lines.iter().position(|line| is_frame(line));
        let is_timed = |line: &&[u8]| {
            Header::parse(line, Self::Timed).is_some_and(|header| {
                header.tid.is_some() || header.event.is_some() || header.frame().is_some()
            })
        };
        if lines.iter().take(first_frame.unwrap_or(usize::MAX)).any(is_timed) {
            return Some(Self::Timed);
        }
        let Some(first_frame) = first_frame else {
            let is_flat_event = |line: &&[u8]| {
                Header::parse(line, Self::Named)
                    .is_some_and(|header| header.frame().is_some_and(<[u8]>::is_ascii))
            };
            if lines.iter().any(is_flat_event) {
                return Some(Self::Named);
            }
            // The weight of a folded stack may be padded like an address, but no symbol follows it.
            let has_symbol =
                |header: Header<'_>| !header.comm.contains(&b';') && !first_word(header.details).1.is_empty();
            let flat = lines.iter().filter(|line| Header::parse(line, Self::Flat).is_some_and(has_symbol));
            return (flat.count() * 2 > lines.len()).then_some(Self::Flat);
        };
        // A header is the line before a frame. The first frames may have none, if the text lost its start.
        let mut headers = lines[first_frame.saturating_sub(1)..]
            .windows(2)
            .filter(|pair| !pair[0].starts_with(b"\t") && is_frame(pair[1]));
        let fits = |line| {
            [Self::Timed, Self::Named].into_iter().find(|&layout| Header::parse(line, layout).is_some())
        };
        Some(headers.next().map_or(Self::FramesOnly, |pair| fits(pair[0]).unwrap_or(Self::Plain)))
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Header<'a> {
    pub(super) comm: &'a [u8],
    pub(super) pid: Option<u32>,
    /// A lone id is a thread's: that is what perf prints by default.
    pub(super) tid: Option<u32>,
    pub(super) cpu: Option<u16>,
    /// Nanoseconds.
    pub(super) time: Option<u64>,
    pub(super) period: Option<u64>,
    pub(super) event: Option<&'a [u8]>,
    pub(super) details: &'a [u8],
}

impl<'a> Header<'a> {
    pub(super) fn parse(line: &'a [u8], layout: Layout) -> Option<Self> {
        let line = without_instruction(line);
        match layout {
            Layout::Timed => Self::around(line, |word| nanoseconds(word).is_some(), Self::timed),
            Layout::Named => Self::around(line, |word| word.len() > 1, Self::named),
            Layout::Plain => Some(Self::default().with_period(line)),
            Layout::Flat => Self::flat(line),
            Layout::FramesOnly => None,
        }
    }

    fn flat(line: &'a [u8]) -> Option<Self> {
        let mut details = line;
        loop {
            let (word, after) = first_word(details);
            if is_address(word) && details.len() - after.len() >= ADDRESS_WIDTH && word.len() < ADDRESS_WIDTH
            {
                return Some(
                    Self { details, ..Self::default() }.with_period(&line[..line.len() - details.len()]),
                );
            }
            details = (!word.is_empty()).then_some(after)?;
        }
    }

    /// Parses around a word that ends in a colon. A thread's name may hold such a word, but not after an id.
    fn around(
        line: &'a [u8],
        is_anchor: impl Fn(&[u8]) -> bool,
        parse: impl Fn(&'a [u8], &'a [u8], &'a [u8]) -> Self,
    ) -> Option<Self> {
        let ends = memchr::memchr_iter(b':', line)
            .filter(|&at| line.get(at + 1).is_none_or(u8::is_ascii_whitespace));
        let mut candidates = ends.take(8).filter_map(|end| {
            let (before, word) = last_word(&line[..end]);
            is_anchor(word).then(|| parse(before, word, &line[end + 1..]))
        });
        let first = candidates.next()?;
        let has_owner = |header: &Self| header.tid.is_some() || header.cpu.is_some();
        if has_owner(&first) { Some(first) } else { candidates.find(has_owner).or(Some(first)) }
    }

    fn timed(before: &'a [u8], time: &'a [u8], mut rest: &'a [u8]) -> Self {
        let mut header = Self { time: nanoseconds(time), ..Self::default() };
        let (word, after) = first_word(rest);
        // Without `period` or `event`, a number here is an address, which is padded further.
        if rest.len() - after.len() <= PERIOD_WIDTH + 2 || first_word(after).0.ends_with(b":") {
            header.period = integer(word);
            rest = if header.period.is_some() { after } else { rest };
        }
        let (word, after) = first_word(rest);
        header.event = word.strip_suffix(b":");
        header.details = if header.event.is_some() { after } else { rest };
        header.with_owner(before)
    }

    fn named(before: &'a [u8], event: &'a [u8], details: &'a [u8]) -> Self {
        Self { event: Some(event), details, ..Self::default() }.with_period(before)
    }

    /// Reads `comm id [cpu] period`.
    fn with_period(mut self, text: &'a [u8]) -> Self {
        let text = text.trim_ascii_end();
        let (before, word) = last_word(text);
        let earlier = before.trim_ascii_end();
        let is_padded = text.len() - earlier.len() + usize::from(earlier.is_empty()) >= PERIOD_WIDTH;
        let follows_owner = earlier.ends_with(b"]") || ids(last_word(earlier).1).is_some();
        self.period =
            integer(word).filter(|_| is_padded && (follows_owner || earlier.is_empty() || word.len() > 4));
        let rest = if self.period.is_some() { before } else { text };
        self.with_owner(rest)
    }

    /// Reads `comm id [cpu]`, perhaps followed by the letters of the `misc` field.
    fn with_owner(mut self, text: &'a [u8]) -> Self {
        let mut text = text.trim_ascii_end();
        let (before, word) = last_word(text);
        let earlier = last_word(before.trim_ascii_end()).1;
        if matches!(word, b"K" | b"U" | b"H" | b"G" | b"g")
            && (cpu(earlier).is_some() || ids(earlier).is_some())
        {
            text = before.trim_ascii_end();
        }
        if let (before, Some(number)) = (last_word(text).0, cpu(last_word(text).1)) {
            (self.cpu, text) = (number, before.trim_ascii_end());
        }
        if let (before, Some((pid, tid))) = (last_word(text).0, ids(last_word(text).1)) {
            (self.pid, self.tid, text) = (pid, tid, before);
        }
        Self { comm: text.trim_ascii(), ..self }
    }

    /// The event's own frame, which ends the line if there is no call chain.
    pub(super) fn frame(&self) -> Option<&'a [u8]> {
        let mut rest = self.details;
        loop {
            let (word, after) = first_word(rest);
            // After a tracepoint's own text, only the padding or the length tells an address from a number.
            let is_first = rest.len() == self.details.len() && !first_word(after).0.is_empty();
            if is_address(word)
                && (rest.len() - after.len() >= ADDRESS_WIDTH || (is_first && after.ends_with(b")")))
            {
                // With the `addr` field, the data's address comes first.
                let (next, beyond) = first_word(after);
                return Some(if is_address(next) && after.len() - beyond.len() >= ADDRESS_WIDTH {
                    after
                } else {
                    rest
                });
            }
            rest = (!word.is_empty()).then_some(after)?;
        }
    }
}

fn is_address(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(u8::is_ascii_hexdigit)
}

/// `line` without the fields `ilen: 3` and `insn: c1 e9 0c`, or the space that ends it.
pub(super) fn without_instruction(line: &[u8]) -> &[u8] {
    let mut line = line.trim_ascii_end();
    for label in [b" insn:", b" ilen:"] {
        let values = line.iter().rev().take_while(|&&byte| byte == b' ' || byte.is_ascii_hexdigit()).count();
        line = line[..line.len() - values].strip_suffix(label).unwrap_or(line);
    }
    line.trim_ascii_end()
}

/// Whether it is no sample, but a line that `--show-mmap-events` and its kin add.
pub(super) fn is_side_record(line: &[u8]) -> bool {
    const MARK: &[u8] = b"PERF_RECORD_";
    let starts_a_word = |at: usize| line[..at].last().is_none_or(|&byte| byte == b' ');
    !line.starts_with(b"\t")
        && memchr::memmem::find(line, MARK).is_some_and(starts_a_word)
        && Header::parse(line, Layout::Timed)
            .is_none_or(|header| header.event.unwrap_or(header.details.trim_ascii_start()).starts_with(MARK))
}

/// The first word, and what follows it.
pub(super) fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()))
}

/// What precedes the last word, and that word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |at| at + 1))
}

pub(super) fn integer(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |value, byte| {
        value.checked_mul(10)?.checked_add(byte.is_ascii_digit().then(|| u64::from(byte - b'0'))?)
    })
}

/// Seconds with a fraction, after a point or a comma.
fn nanoseconds(word: &[u8]) -> Option<u64> {
    let point = word.iter().position(|byte| matches!(byte, b'.' | b','))?;
    let fraction = &word[point + 1..];
    let scale = 10u64.pow(9usize.checked_sub(fraction.len())? as u32);
    integer(&word[..point])?.checked_mul(1_000_000_000)?.checked_add(integer(fraction)? * scale)
}

/// `[003]`; or `[-01]`, which is no CPU.
fn cpu(word: &[u8]) -> Option<Option<u16>> {
    let digits = word.strip_prefix(b"[")?.strip_suffix(b"]")?;
    match digits.strip_prefix(b"-") {
        Some(digits) => integer(digits).map(|_| None),
        None => integer(digits).filter(|_| digits.len() >= 3).map(|number| number.try_into().ok()),
    }
}

/// `pid/tid` or `tid`. perf prints -1 for a thread that has ended.
fn ids(word: &[u8]) -> Option<(Option<u32>, Option<u32>)> {
    let id =
        |digits: &[u8]| if digits == b"-1" { Some(None) } else { integer(digits)?.try_into().ok().map(Some) };
    match word.iter().position(|&byte| byte == b'/') {
        Some(slash) => Some((id(&word[..slash])?, id(&word[slash + 1..])?)),
        None => Some((None, id(word)?)),
    }
}
