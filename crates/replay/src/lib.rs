//! Turns perf_event records, live or from a file, into stacks of frames.
//!
//! A [`Decoder`] makes a [`Record`] of the kernel's bytes. [`Replay`] takes records in time order, keeps each
//! process's address space as it was at that moment, walks each sample's stack and hands on a [`Walked`] sample
//! that holds nothing but frames. Whatever needs the machine itself goes through [`Machine`].

mod decode;
mod images;
mod machine;
mod mappings;
mod process;
mod record;
mod replay;
mod sites;
mod walked;

pub use decode::{DecodeError, Decoder};
pub use images::GENERATED_CODE;
pub use machine::{FileKey, Machine, Snapshot};
pub use perfbridge_unwind::Architecture;
pub use record::{Mapping, RawSample, Record, RecordKind, Task};
pub use replay::{Change, Replay, Settings};
pub use walked::{RawFrame, Walked};
