//! What a file may hold before it is refused. Each limit is far above any real capture.

/// An entry may be this many times its compressed size. Deflate itself ends near 1,030.
pub const COMPRESSION_RATIO: u64 = 500;

/// Compressed data that expands to no more than this many bytes may have any ratio.
pub const ALWAYS_EXPANDED: u64 = 64 << 20;

/// The frames in one stack.
pub const STACK_DEPTH: usize = 100_000;

/// The most that `compressed` bytes may expand to.
pub fn expansion(compressed: u64) -> u64 {
    compressed.saturating_mul(COMPRESSION_RATIO).max(ALWAYS_EXPANDED)
}
