//! Whether a source file is the one that was compiled.

use perfbridge_trace::Checksum;
use sha2::Digest;

/// Git rewrites line ends at checkout and editors add byte order marks, and neither moves a line.
pub(crate) fn matches(checksum: &Checksum, bytes: &[u8]) -> bool {
    const MARK: &str = "\u{feff}";
    let is_it = |bytes: &[u8]| match checksum {
        Checksum::Md5(sum) => md5::Md5::digest(bytes)[..] == sum.0,
        Checksum::Sha1(sum) => sha1::Sha1::digest(bytes)[..] == sum.0,
        Checksum::Sha256(sum) => sha2::Sha256::digest(bytes)[..] == sum.0,
    };
    is_it(bytes) || {
        let unix = decode(bytes);
        let endings = [unix.replace('\n', "\r\n"), unix];
        endings.iter().any(|text| is_it(text.as_bytes()) || is_it(format!("{MARK}{text}").as_bytes()))
    }
}

/// UTF-8, or the UTF-16 that a byte order mark announces, with `\n` for every kind of line end.
pub(crate) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}
