//! What an input may hold before it is refused. Each limit is far above any real capture.

pub use perfbridge_archive::limits::{ALWAYS_EXPANDED, COMPRESSION_RATIO, STACK_DEPTH};

/// The bytes in one line of text, or in one XML tag or text.
pub const LINE_LENGTH: usize = 16 << 20;

/// The bytes in the name of a function, module, process or thread. Generic names reach some tens of thousands.
pub const NAME_LENGTH: usize = 1 << 20;

/// The bytes of all the paths that a flame graph is drawn from, which are in memory together.
pub const FLAME_GRAPH_TEXT: usize = 1 << 30;

/// The frames that stacks may have on average, in a format that spells each one out.
pub const MEAN_DEPTH: u64 = 10_000;

/// Stacks with no more frames than this in all may have any [`MEAN_DEPTH`].
pub const ALWAYS_SPELLED: u64 = 100_000_000;

/// The bytes of a JSON or pprof document, which is read whole.
pub const DOCUMENT_SIZE: usize = 2 << 30;

/// The sum of a view's weights, signs aside. In nanoseconds it is 146 years.
pub const TOTAL_WEIGHT: u128 = 1 << 62;

/// The elements of XML that lie within each other. PerfView's lie four deep.
pub const XML_DEPTH: usize = 100;

/// The distinct events in one of perf's captures. `perf record -e 'syscalls:*'` has about 700.
pub const PERF_EVENTS: usize = 4096;

/// The sample types in a pprof file, each of which becomes a view.
pub const SAMPLE_TYPES: usize = 100;

/// [`COMPRESSION_RATIO`] for `perf record -z`, whose copies of one stack compress better than anything else.
pub const PERF_COMPRESSION_RATIO: u64 = 10 * COMPRESSION_RATIO;

/// The layers of zip and gzip around a capture.
pub const NESTING: usize = 3;

/// The frames, in all, that a file's stacks may expand to for each of its bytes.
///
/// A pprof location can stand for many inlined frames, and a sample can repeat it.
pub const FRAMES_PER_BYTE: usize = 64;
