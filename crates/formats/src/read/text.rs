//! Text as people save it.

use std::io::{self, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8 without a byte order mark. UTF-16 is known by its mark; other bytes pass through unchecked.
pub(crate) fn decoded<R: Read>(input: R) -> impl Read {
    decoded_from(None, input)
}

/// [`decoded`], for a text that may have said what its encoding is.
pub(crate) fn decoded_from<R: Read>(encoding: Option<&'static Encoding>, input: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(input)
}

/// The whole of [`decoded`].
pub(crate) fn all(input: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    decoded(input).read_to_end(&mut text)?;
    Ok(text)
}

/// The lines that are neither blank nor comments, with their indentation.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"))
}

/// A finite number, with a decimal point or a decimal comma.
pub(crate) fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    let value: f64 = text.parse().or_else(|_| text.replacen(',', ".", 1).parse()).ok()?;
    value.is_finite().then_some(value)
}
