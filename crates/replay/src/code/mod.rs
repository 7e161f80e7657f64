//! Code that no file describes: where it lay, when, and what it is called.
//!
//! Each process has one [`CodeMap`](map::CodeMap). A [`CodeSource`] fills it on demand, as a walk meets an address
//! that the map does not have for the sample's time. Perf maps and runtime events fill it as they arrive, through
//! [`Replay::add_method`](crate::Replay::add_method).

mod address_map;
mod attachment;
mod collectible;
mod frames;
pub(crate) mod map;
mod memory;
mod method_list;
mod prompt;
pub(crate) mod rules;
mod scan_schedule;
mod untracked;
mod watch_list;

use std::ops::Range;

use perfbridge_clr::memory::CompiledMethod;
use perfbridge_symbolizer::{Image, SharedFile};

pub use self::collectible::Withdrawal;
pub(crate) use self::frames::NamedBody;
pub use self::memory::MemorySource;
pub use self::method_list::{Listed, ListedMethod};
pub use self::prompt::PromptDeadline;

/// Every moment on a clock.
pub(crate) const ALWAYS: Range<u64> = 0..u64::MAX;

/// Says what lies at an address of one process.
pub trait CodeSource {
    /// These sorted addresses are about to be asked for. None was sampled after `time`.
    fn prefetch(&mut self, addresses: &mut dyn Iterator<Item = u64>, time: u64);

    /// What lay at `address` at `time`, which is on the records' clock. `None` if it can no longer tell.
    fn find(&mut self, address: u64, time: u64) -> Option<Load>;

    /// Whether it has failed its self-test, and it is not yet settled what will name the code. It finds nothing
    /// meanwhile.
    fn is_in_doubt(&self) -> bool;

    /// The code at `address`, as it was at some moment after `time`. `None` unless `size` bytes can be read.
    fn read_code(&mut self, address: u64, size: usize, time: u64) -> Option<Vec<u8>>;
}

/// What lay in a range of addresses, for a range of times.
pub struct Load {
    /// The addresses.
    pub range: Range<u64>,
    /// The times for which the answer holds.
    pub times: Range<u64>,
    /// What it was.
    pub code: LoadedCode,
}

/// The kinds of code that a runtime keeps outside files.
pub enum LoadedCode {
    /// A compiled method, and the offsets at which its exception handlers start.
    Method(Box<CompiledMethod>, Vec<u32>),
    /// A ReadyToRun image, and the bundle that it was unpacked from.
    Image(Box<Image>, Option<SharedFile>),
    /// One of the runtime's stubs.
    Stub,
    /// A method that may have been replaced between the sample and the reads on either side of it.
    UnconfirmedMethod,
    /// Code that was no method before the sample or after it. In the runtime's own memory, that makes it a stub.
    NoMethod {
        /// It lies in the block that the runtime reserves for code.
        is_near_code: bool,
    },
    /// Code that the runtime has no record of now.
    Untracked,
}
