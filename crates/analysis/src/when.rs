//! PerfView's "When" column: a row's cost over time, as 32 characters.

use std::fmt::{self, Write};

use perfbridge_trace::{StackId, Table, Unit};
use serde::{Serialize, Serializer};

use crate::Profile;

const BUCKETS: usize = 32;

/// A cost in each of 32 equal parts of the time range. For time, 1 is one busy CPU; for anything else, half of
/// the whole profile's busiest part. It shows and serializes in PerfView's notation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct When(pub [f32; BUCKETS]);

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|&level| f.write_char(character(level)))
    }
}

impl Serialize for When {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A node of a small tree over the profile's, whose inclusive cost goes to a row. Its parent comes before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(crate) parent: Option<u32>,
    pub(crate) row: u32,
}

/// Equal parts of a time range.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buckets {
    start: u64,
    width: f64,
    pub(crate) count: usize,
}

impl Buckets {
    pub(crate) fn new((start, end): (u64, u64), count: usize) -> Self {
        Self { start, width: (end - start).max(1) as f64 / count as f64, count }
    }

    /// Shares `weight` among the buckets that `from..to` overlaps.
    #[inline]
    pub(crate) fn spread(self, (from, to): (u64, u64), weight: f64, mut add: impl FnMut(usize, f64)) {
        let position = |time: u64| time.saturating_sub(self.start) as f64 / self.width;
        let (from, to) = (position(from), position(to));
        let (first, last) = ((from as usize).min(self.count - 1), (to as usize).min(self.count - 1));
        if first == last {
            return add(first, weight);
        }
        for bucket in first..=last {
            add(bucket, weight * (to.min(bucket as f64 + 1.0) - from.max(bucket as f64)) / (to - from));
        }
    }
}

impl Profile<'_> {
    /// The time range in nanoseconds, if there are times.
    pub(crate) fn range(&self) -> Option<(u64, u64)> {
        let (from, to) = self.scopes[0].range()?;
        self.scopes[1..]
            .iter()
            .try_fold((from, to), |(from, to), scope| Some((from, to.max(scope.range()?.1))))
    }

    /// The histogram of each of `rows` rows. `slot_of` gives the innermost slot of each node.
    pub(crate) fn when(
        &self,
        slot_of: &Table<StackId, Option<u32>>,
        slots: &[Slot],
        rows: usize,
    ) -> Vec<Option<When>> {
        let Some(range) = self.range() else { return vec![None; rows] };
        let buckets = Buckets::new(range, BUCKETS);
        let mut totals = [0.0; BUCKETS];
        let mut parts: [Vec<(u32, f32)>; BUCKETS] = Default::default();
        self.samples().for_each(|kept| {
            let slot = slot_of[kept.place.node];
            let weight = kept.sample.weight as f64 * if kept.in_baseline { -self.scale } else { 1.0 };
            buckets.spread((kept.sample.time, kept.end), weight, |bucket, part| {
                totals[bucket] += if kept.in_baseline { 0.0 } else { part };
                parts[bucket].extend(slot.map(|slot| (slot, part as f32)));
            });
        });

        // One bucket at a time, so that a tree of millions of nodes needs one number for each, not 32.
        let mut histograms = vec![[0.0; BUCKETS]; rows];
        let mut sums = vec![0.0; slots.len()];
        for (bucket, parts) in parts.iter().enumerate() {
            parts.iter().for_each(|&(slot, part)| sums[slot as usize] += f64::from(part));
            for (index, slot) in slots.iter().enumerate().rev() {
                let sum = std::mem::take(&mut sums[index]);
                if sum != 0.0 {
                    histograms[slot.row as usize][bucket] += sum;
                    slot.parent.into_iter().for_each(|parent| sums[parent as usize] += sum);
                }
            }
        }

        let full = match self.subject.input.unit {
            Unit::Nanoseconds => buckets.width,
            _ => totals.iter().fold(0.0, |most: f64, total| most.max(total.abs())) / 2.0,
        };
        let level = |value: f64| if full > 0.0 { (value / full) as f32 } else { 0.0 };
        histograms.iter().map(|row| Some(When(row.map(level)))).collect()
    }
}

/// A digit counts tenths, capitals go on from there, and small letters count negative tenths.
fn character(level: f32) -> char {
    // Parts are stored as `f32`, which may leave exactly three tenths a hair below.
    let tenths = (level.abs() * 10.0 + 1e-5) as u8;
    match tenths {
        _ if level == 0.0 => '_',
        0..25 if level < 0.0 => (b'a' + tenths).into(),
        _ if level < 0.0 => '@',
        0 if level < 0.001 => '.',
        0 if level < 0.01 => 'o',
        0..10 => (b'0' + tenths).into(),
        10..35 => (b'A' + tenths - 10).into(),
        _ => '*',
    }
}
