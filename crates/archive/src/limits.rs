//! What a file may hold before it is refused. Each limit is far above any real capture.

/// An entry may be this many times its compressed size. Deflate itself ends near 1,030.
pub const COMPRESSION_RATIO: u64 = 500;

/// Compressed data that expands to no more than this many bytes may have any ratio.
pub const ALWAYS_EXPANDED: u64 = 64 << 20;

/// The frames in one stack.
pub const STACK_DEPTH: usize = 100_000;

/// A JSON entry may hold one value for every so many bytes that it may expand to: 16 for each compressed byte, or
/// two million. A tiny row takes far more memory than text.
pub const BYTES_PER_VALUE: u64 = 32;

/// The captures in an archive and their notes, together.
pub const CAPTURES_AND_NOTES: usize = 100_000;

/// The most that `compressed` bytes may expand to.
pub fn expansion(compressed: u64) -> u64 {
    compressed.saturating_mul(COMPRESSION_RATIO).max(ALWAYS_EXPANDED)
}
