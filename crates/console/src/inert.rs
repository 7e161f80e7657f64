//! The characters that JSON allows in a string, but that act on a terminal.

use std::io::{self, Write};

use perfbridge_trace::terminal::printable;

/// Writes DEL, the C1 controls and direction overrides as `\u009b`, which in JSON means the same.
pub struct Inert<W>(pub W);

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let acts = |c: char| c > '~' && printable(c.encode_utf8(&mut [0; 4])).is_ascii();
        let mut done = 0;
        for (at, text) in str::from_utf8(bytes).unwrap_or_default().match_indices(acts) {
            self.0.write_all(&bytes[done..at])?;
            text.encode_utf16().try_for_each(|unit| write!(self.0, "\\u{unit:04x}"))?;
            done = at + text.len();
        }
        self.0.write_all(&bytes[done..]).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
