//! Sums of samples, and their order.

use std::cmp::Ordering;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

/// A weight in the input and in the baseline. Without a baseline, the second stays zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Amount {
    pub(crate) input: i64,
    pub(crate) baseline: i64,
}

impl Amount {
    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.baseline = self.baseline.saturating_add(other.baseline);
    }

    /// The input less the baseline, which is first multiplied by `scale`.
    pub(crate) fn net(self, scale: f64) -> f64 {
        let net = self.input as f64 - self.baseline as f64 * scale;
        // What is left of equal shares after scaling is rounding.
        if net.abs() <= (self.input as f64).abs() * 1e-13 { 0.0 } else { net }
    }

    /// The larger side, which no difference in any part of this amount can exceed.
    pub(crate) fn size(self, scale: f64) -> f64 {
        (self.input as f64).abs().max((self.baseline as f64 * scale).abs())
    }
}

/// An amount, and the time that its samples span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) amount: Amount,
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl Default for Tally {
    fn default() -> Self {
        Self { amount: Amount::default(), first: u64::MAX, last: 0 }
    }
}

impl Tally {
    #[inline]
    pub(crate) fn add(&mut self, other: Self) {
        self.amount.add(other.amount);
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
    }

    pub(crate) fn is_empty(self) -> bool {
        self.first > self.last
    }
}

/// The samples that end at one node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Own {
    pub(crate) tally: Tally,
    /// The part that ended in frames which were folded into the node.
    pub(crate) folded: Amount,
}

/// What one row sums.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) exclusive: Amount,
    pub(crate) folded: Amount,
    pub(crate) inclusive: Tally,
}

impl Cost {
    pub(crate) fn add_own(&mut self, own: &Own) {
        self.exclusive.add(own.tally.amount);
        self.folded.add(own.folded);
    }
}

/// What rows can be sorted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Column {
    /// The exclusive cost, largest first. A difference counts by its size.
    Exclusive,
    /// The inclusive cost, largest first.
    Inclusive,
    /// The folded cost, largest first.
    Folded,
    /// The first sample, earliest first.
    First,
    /// The last sample, earliest first.
    Last,
    /// The name, from A to Z.
    Name,
}

impl FromStr for Column {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

/// How rows are sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Order {
    /// What decides.
    pub column: Column,
    /// The opposite of the column's usual direction.
    pub reversed: bool,
}

impl From<Column> for Order {
    fn from(column: Column) -> Self {
        Self { column, reversed: false }
    }
}

impl Order {
    /// A total order, so that equal costs come out alike on every run.
    pub(crate) fn compare(self, scale: f64, a: (&str, &Cost), b: (&str, &Cost)) -> Ordering {
        let larger = |amount: fn(&Cost) -> Amount| {
            let (a, b) = (amount(a.1).net(scale), amount(b.1).net(scale));
            b.abs().total_cmp(&a.abs()).then(b.total_cmp(&a))
        };
        let by_inclusive = || larger(|cost| cost.inclusive.amount);
        let order = match self.column {
            Column::Exclusive => larger(|cost| cost.exclusive).then_with(by_inclusive),
            Column::Inclusive => by_inclusive(),
            Column::Folded => larger(|cost| cost.folded).then_with(by_inclusive),
            Column::First => a.1.inclusive.first.cmp(&b.1.inclusive.first),
            Column::Last => a.1.inclusive.last.cmp(&b.1.inclusive.last),
            Column::Name => {
                a.0.bytes().map(|c| c.to_ascii_lowercase()).cmp(b.0.bytes().map(|c| c.to_ascii_lowercase()))
            }
        };
        let order = order.then_with(|| a.0.cmp(b.0));
        if self.reversed { order.reverse() } else { order }
    }
}
