//! Reads the formats that are parsed as a whole.

use std::io::Read;

use crate::{Error, limits};

/// All of `input`, up to [`limits::DOCUMENT_SIZE`]. `check` sees each whole [`limits::LINE_LENGTH`] of it.
pub(crate) fn read(
    mut input: impl Read,
    check: impl Fn(&[u8]) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while input.by_ref().take(limits::LINE_LENGTH as u64).read_to_end(&mut bytes)? == limits::LINE_LENGTH {
        check(&bytes[bytes.len() - limits::LINE_LENGTH..])?;
        if bytes.len() >= limits::DOCUMENT_SIZE {
            let size = limits::DOCUMENT_SIZE >> 30;
            return Err(Error::Unsupported(format!(
                "it reaches the limit of {size} GiB; export a shorter range"
            )));
        }
    }
    Ok(bytes)
}
