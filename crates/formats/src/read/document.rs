//! Reads the formats that are parsed as a whole.

use std::io::Read;

use crate::{Error, limits};

/// All of `input`, up to [`limits::DOCUMENT_SIZE`]. `check` sees each whole [`limits::LINE_LENGTH`] of it.
pub(crate) fn read(input: impl Read, check: impl Fn(&[u8]) -> Result<(), Error>) -> Result<Vec<u8>, Error> {
    read_up_to(limits::DOCUMENT_SIZE, input, check)
}

fn read_up_to(
    most: usize,
    mut input: impl Read,
    check: impl Fn(&[u8]) -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while input.by_ref().take(limits::LINE_LENGTH as u64).read_to_end(&mut bytes)? == limits::LINE_LENGTH {
        check(&bytes[bytes.len() - limits::LINE_LENGTH..])?;
        if bytes.len() >= most {
            let size = most as f64 / f64::from(1 << 30);
            return Err(Error::Unsupported(format!(
                "it reaches the limit of {size} GiB; export a shorter range"
            )));
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_endless_document_is_refused_at_the_limit() {
        let error = super::read_up_to(64 << 20, std::io::repeat(b','), |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains("the limit of 0.0625 GiB"), "{error}");
    }
}
