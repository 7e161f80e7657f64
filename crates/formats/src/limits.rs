//! What an input may hold before it is refused. Each limit is far above any real capture.

pub use perfbridge_archive::limits::{ALWAYS_EXPANDED, COMPRESSION_RATIO, STACK_DEPTH};

/// The bytes in one line of text, or in one XML tag or text.
pub const LINE_LENGTH: usize = 16 << 20;

/// The layers of zip and gzip around a capture.
pub const NESTING: usize = 3;

/// The frames, in all, that a file's stacks may expand to for each of its bytes.
///
/// A pprof location can stand for many inlined frames, and a sample can repeat it.
pub const FRAMES_PER_BYTE: usize = 64;
