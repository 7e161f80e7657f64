//! The fields of binary records.

/// The little-endian number of `size` bytes at `offset`.
pub(crate) fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(bytes.get(offset..)?.get(..size)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

/// The text before the first zero.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)).into_owned()
}
