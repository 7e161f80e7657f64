//! Code that runtimes list in `perf-PID.map` and `jit-PID.dump` files.

mod il_syntax;
mod jitdump;
mod mapped_code;
mod name;
mod perf_map;

pub use self::jitdump::{GrowingJitDump, read_jitdump};
pub use self::mapped_code::{MappedCode, MappedModules};
pub use self::name::{ParsedName, forget_type_addresses, parse_name};
pub use self::perf_map::read_perf_map;

/// The longest line of a map, and the longest name in a dump.
const MAX_LINE: u64 = 1 << 20;

/// One body of generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its address.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// When it was put there, in nanoseconds of the process's `CLOCK_MONOTONIC`. Perf maps do not say.
    pub time: Option<u64>,
    /// The runtime's text, for [`parse_name`].
    pub name: String,
}
