//! Keeps text from a capture from acting on a terminal.

use std::borrow::Cow;

/// `text` with control characters, escapes and direction overrides written out, as `\n` or `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if acts(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_are_written_out_and_letters_kept() {
        assert_eq!(super::printable("Größe\u{1b}[2J\n\u{202e}"), r"Größe\u{1b}[2J\n\u{202e}");
    }
}
