//! Samples, and the views that keep unlike weights apart.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{StackId, ThreadId};

/// One weighted stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Nanoseconds from its capture's start. A sample that stands for an interval has the interval's start.
    pub time: u64,
    /// In its view's [`Unit`]. Negative only in a difference.
    pub weight: i64,
    /// The thread.
    pub thread: ThreadId,
    /// The frames below the thread, if there are any.
    pub stack: Option<StackId>,
    /// The CPU, if the source says.
    pub cpu: Option<u16>,
}

/// All samples of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// What the samples measure.
    pub kind: ViewKind,
    /// What their weights count.
    pub unit: Unit,
    /// The weight of one sample, where they are drawn at a fixed rate: the measure of sampling error.
    pub period: Option<u64>,
    /// Present if the source has added up the samples of each stack, so that one here stands for many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summed: Option<Summed>,
    /// In time order.
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

/// What a source's samples were before it added them up. Any part of the view is taken to have the same ratio.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summed {
    /// Their number.
    pub samples: u64,
    /// Their weight, without signs.
    pub weight: u64,
}

impl View {
    /// A view without a period, in which each sample is one of the source's.
    pub fn new(kind: ViewKind, unit: Unit, samples: Vec<Sample>) -> Self {
        Self { kind, unit, period: None, summed: None, samples }
    }

    /// The mean weight of the source's samples, if one here may stand for many of them.
    pub fn summed_period(&self) -> Option<f64> {
        let summed = self.summed.filter(|summed| summed.samples > 0 && summed.weight > 0);
        let mean = summed.map(|summed| summed.weight as f64 / summed.samples as f64);
        if self.unit == Unit::Samples { Some(1.0) } else { mean }
    }

    /// The sum of the weights, without signs.
    pub fn size(&self) -> u64 {
        self.samples.iter().fold(0, |size, sample| size.saturating_add(sample.weight.unsigned_abs()))
    }

    /// What [`summed`](Self::summed) is once `other`'s samples are added.
    pub(crate) fn summed_with(&self, other: &Self) -> Option<Summed> {
        self.summed.or(other.summed)?;
        let count = |view: &Self| {
            view.summed_period()
                .map_or(view.samples.len() as u64, |period| (view.size() as f64 / period).round() as u64)
        };
        Some(Summed {
            samples: count(self).saturating_add(count(other)),
            weight: self.size().saturating_add(other.size()),
        })
    }

    /// The sum of the weights.
    pub fn total(&self) -> i64 {
        self.samples.iter().fold(0, |total, sample| total.saturating_add(sample.weight))
    }
}

/// What a view measures. Its text is the value of `--view`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ViewKind {
    /// Time on a CPU.
    Cpu,
    /// Time of every thread, running or not, with the two not told apart.
    WallClock,
    /// Time of every thread, with a leaf that says what it was doing: see [`ViewKind::CPU_TIME`].
    ThreadTime,
    /// Page faults.
    PageFaults,
    /// Managed allocations, with the type as the leaf.
    Alloc,
    /// Thrown exceptions.
    Exceptions,
    /// Time waited for managed locks.
    Contention,
    /// A hardware counter or any other event, by name.
    Counter(String),
}

impl ViewKind {
    /// The leaf of a thread-time sample that ran.
    pub const CPU_TIME: &str = "CPU_TIME";
    /// The leaf of a thread-time sample that slept or waited for something.
    pub const BLOCKED_TIME: &str = "BLOCKED_TIME";
    /// The leaf of a thread-time sample that could run and waited for a CPU.
    pub const READIED_TIME: &str = "READIED_TIME";

    /// The value of `--view`.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::WallClock => "wall-clock",
            Self::ThreadTime => "thread-time",
            Self::PageFaults => "page-faults",
            Self::Alloc => "alloc",
            Self::Exceptions => "exceptions",
            Self::Contention => "contention",
            Self::Counter(name) => name,
        }
    }
}

impl From<String> for ViewKind {
    fn from(name: String) -> Self {
        use ViewKind::{Alloc, Contention, Cpu, Exceptions, PageFaults, ThreadTime, WallClock};
        [Cpu, WallClock, ThreadTime, PageFaults, Alloc, Exceptions, Contention]
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(&name))
            .unwrap_or(Self::Counter(name))
    }
}

impl From<ViewKind> for String {
    fn from(kind: ViewKind) -> String {
        kind.as_str().to_owned()
    }
}

impl fmt::Display for ViewKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a weight counts. Weights of different units never add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    /// Nanoseconds, shown as milliseconds.
    Nanoseconds,
    /// Bytes.
    Bytes,
    /// Samples whose period the source does not give.
    Samples,
    /// Occurrences of the view's event.
    Events,
    /// Millionths of a fractional metric whose meaning the source does not give.
    Millionths,
}

impl Unit {
    /// The unit that people see.
    pub fn label(self) -> &'static str {
        match self {
            Self::Nanoseconds => "ms",
            Self::Bytes => "bytes",
            Self::Samples => "samples",
            Self::Events => "events",
            Self::Millionths => "metric",
        }
    }

    /// How much weight makes one of [`label`](Self::label).
    pub fn scale(self) -> i64 {
        match self {
            Self::Nanoseconds | Self::Millionths => 1_000_000,
            Self::Bytes | Self::Samples | Self::Events => 1,
        }
    }

    /// `weight` in the unit that people see.
    pub fn shown(self, weight: i64) -> f64 {
        weight as f64 / self.scale() as f64
    }
}
