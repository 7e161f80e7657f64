//! The indented lines that one scanner has met.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// An index among the known lines.
pub(super) type LineId = u32;

struct Line {
    text: Range<usize>,
    /// For a frame, the frame that last followed it: its caller, more often than not.
    follower: Option<LineId>,
}

/// The texts lie end to end in the order of their first sight, so those of one stack share the cache.
#[derive(Default)]
pub(super) struct KnownLines {
    texts: Vec<u8>,
    lines: Vec<Line>,
    /// Part of each hash is kept, so that growing reads no text.
    index: HashTable<(u32, LineId)>,
}

impl KnownLines {
    /// The id of `line`, if it is a frame. `is_frame` is asked only about a line that is new.
    #[inline]
    pub(super) fn frame(&mut self, line: &[u8], is_frame: impl FnOnce() -> bool) -> Option<LineId> {
        let hash = FxBuildHasher.hash_one(line) as u32;
        let widened = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let known = self.index.find(widened(hash), |&(own, id)| own == hash && self.text(id) == line);
        let id = known.map(|&(_, id)| id).unwrap_or_else(|| {
            let (id, start) = (self.lines.len() as LineId, self.texts.len());
            self.texts.extend_from_slice(line);
            self.lines.push(Line { text: start..self.texts.len(), follower: is_frame().then_some(id) });
            self.index.insert_unique(widened(hash), (hash, id), |&(hash, _)| widened(hash));
            id
        });
        self.lines[id as usize].follower.map(|_| id)
    }

    /// The frame that starts `text` and its length, if it is the one that last followed `previous`.
    ///
    /// A good guess spares the search for the line's end, the hash and the look-up.
    #[inline]
    pub(super) fn guess(&self, previous: LineId, text: &[u8]) -> Option<(LineId, usize)> {
        let guess = self.lines[previous as usize].follower?;
        let line = self.text(guess);
        text.starts_with(line).then_some((guess, line.len()))
    }

    #[inline]
    pub(super) fn set_follower(&mut self, line: LineId, follower: LineId) {
        self.lines[line as usize].follower = Some(follower);
    }

    #[inline]
    fn text(&self, id: LineId) -> &[u8] {
        &self.texts[self.lines[id as usize].text.clone()]
    }
}
