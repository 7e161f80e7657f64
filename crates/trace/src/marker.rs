//! What a capture holds besides stacks: timed events, counters and attached files.

use serde::{Deserialize, Serialize};

use crate::{ProcessId, ThreadId};

/// Something that happened at a time, or over one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// Nanoseconds from its capture's start.
    pub time: u64,
    /// Nanoseconds; zero for an instant.
    pub duration: u64,
    /// The process.
    pub process: Option<ProcessId>,
    /// The thread.
    pub thread: Option<ThreadId>,
    /// What happened.
    pub kind: MarkerKind,
}

/// What a [`Marker`] records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MarkerKind {
    /// A `--stop-on` condition came true.
    Trigger {
        /// The condition as it was given.
        condition: String,
        /// What was seen.
        observed: String,
    },
}

/// One value over time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    /// The process that it describes.
    pub process: ProcessId,
    /// What it measures, such as `resident-memory`.
    pub name: String,
    /// What its values count, such as `bytes` or `%`.
    pub unit: String,
    /// Nanoseconds from the capture's start, and the value then.
    pub points: Vec<(u64, f64)>,
}

/// A file carried in the archive unchanged, such as a process's `.nettrace` stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// A file name, without folders.
    pub name: String,
    /// The process that it came from.
    pub process: Option<ProcessId>,
    /// The capture's start on the file's own clock, in nanoseconds.
    pub clock_origin: Option<i64>,
    /// The content.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}
