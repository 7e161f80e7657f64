//! PerfView's "When" column: a row's cost over time, as 32 characters.

use std::fmt::{self, Write};
use std::ops::Range;

use perfbridge_trace::parallel::join;
use perfbridge_trace::{StackId, Table, Unit};
use serde::{Serialize, Serializer};

use crate::Profile;
use crate::scope::Scope;
use crate::subject::end;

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
        let bucket = |position: f64| (position as u32 as usize).min(self.count - 1);
        if from == to {
            return add(bucket(position(from)), weight);
        }
        let (from, to) = (position(from), position(to));
        let (first, last) = (bucket(from), bucket(to));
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
        let targets = Targets::new(self, slot_of, slots.len() as u32);
        let mut spreads = Vec::new();
        for (scope, factor) in self.scopes.iter().zip([1.0, -self.scale]) {
            let spread = |indexes| Spread::new(scope, indexes, &targets, buckets, factor);
            let samples = scope.side.samples.len();
            spreads.push(in_halves(samples, samples, spread));
        }

        // One bucket at a time, so that a tree of millions of nodes needs one number for each, not 32.
        let sum_up = |some_buckets: Range<usize>| {
            let mut sums = vec![0.0; slots.len() + 1];
            let column = |bucket| {
                for &(slot, part) in spreads.iter().flatten().flat_map(|spread| &spread.parts[bucket]) {
                    sums[slot as usize] += f64::from(part);
                }
                move_to_rows(&mut sums, slots, rows)
            };
            some_buckets.map(column).collect::<Vec<_>>()
        };
        let columns: Vec<_> =
            in_halves(self.subject.input.samples.len(), BUCKETS, sum_up).into_iter().flatten().collect();

        let total = |bucket: usize| spreads[0].iter().map(|half| half.totals[bucket]).sum::<f64>().abs();
        let full = match self.subject.input.unit {
            Unit::Nanoseconds => buckets.width,
            _ => (0..BUCKETS).map(total).fold(0.0, f64::max) / 2.0,
        };
        let level = |value: f64| if full > 0.0 { (value / full) as f32 } else { 0.0 };
        (0..rows).map(|row| Some(When(std::array::from_fn(|bucket| level(columns[bucket][row]))))).collect()
    }
}

/// Does `work` on each half of `0..count`, which takes a pass over `rows` rows.
fn in_halves<T: Send>(rows: usize, count: usize, work: impl Fn(Range<usize>) -> T + Sync) -> [T; 2] {
    join(rows, || work(0..count / 2), || work(count / 2..count)).into()
}

/// Each row's inclusive cost, from each slot's own in `sums`, which it leaves zero.
fn move_to_rows(sums: &mut [f64], slots: &[Slot], rows: usize) -> Vec<f64> {
    let mut costs = vec![0.0; rows];
    for (index, slot) in slots.iter().enumerate().rev() {
        let sum = std::mem::take(&mut sums[index]);
        costs[slot.row as usize] += sum;
        if let Some(parent) = slot.parent {
            sums[parent as usize] += sum;
        }
    }
    costs
}

/// The slot of each of the subject's stacks. One small table costs each sample one cache miss at most.
struct Targets {
    stacks: Table<StackId, u32>,
    frameless: u32,
}

impl Targets {
    const DROPPED: u32 = u32::MAX;

    /// What is in no slot goes to `spare`.
    fn new(profile: &Profile<'_>, slot_of: &Table<StackId, Option<u32>>, spare: u32) -> Self {
        let target =
            |stack| profile.place(stack).map_or(Self::DROPPED, |place| slot_of[place.node].unwrap_or(spare));
        let stacks = profile.subject.stacks.iter().map(|(id, _)| target(Some(id))).collect();
        Self { stacks, frameless: target(None) }
    }
}

/// Some samples, shared among the buckets.
struct Spread {
    totals: [f64; BUCKETS],
    /// Each with its slot.
    parts: [Vec<(u32, f32)>; BUCKETS],
}

impl Spread {
    /// Every weight is multiplied by `factor`.
    fn new(
        scope: &Scope<'_>,
        indexes: Range<usize>,
        targets: &Targets,
        buckets: Buckets,
        factor: f64,
    ) -> Self {
        // In a loop of their own, the cache misses overlap.
        let target = |stack: &Option<StackId>| stack.map_or(targets.frameless, |stack| targets.stacks[stack]);
        let slots: Vec<_> = scope.side.stacks[indexes.clone()].iter().map(target).collect();
        let mut spread = Self { totals: [0.0; BUCKETS], parts: Default::default() };
        scope.samples_among(indexes.clone()).for_each(|(index, sample)| {
            let slot = slots[index - indexes.start];
            if slot == Targets::DROPPED {
                return;
            }
            let span = (sample.time, end(&sample, scope.side.unit));
            buckets.spread(span, sample.weight as f64 * factor, |bucket, part| {
                spread.totals[bucket] += part;
                spread.parts[bucket].push((slot, part as f32));
            });
        });
        spread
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
