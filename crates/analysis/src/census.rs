//! Sums samples by stack, so that nearly all later work follows the number of stacks.

use std::hint::black_box;

use perfbridge_trace::{Sample, StackId, Table, Unit};

use crate::cost::{Amount, Tally};
use crate::scope::Scope;
use crate::subject::end;

/// As many rows stay in the processor's first cache.
const BATCH: usize = 128;

/// The samples of one stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drawn {
    pub(crate) count: u64,
    /// The sum of their weights, without signs.
    pub(crate) size: u64,
    weight: i64,
    first: u64,
    last: u64,
}

impl Drawn {
    const NONE: Self = Self { count: 0, size: 0, weight: 0, first: u64::MAX, last: 0 };

    pub(crate) fn tally(&self, of_baseline: bool) -> Tally {
        let (input, baseline) = if of_baseline { (0, self.weight) } else { (self.weight, 0) };
        Tally { amount: Amount { input, baseline }, first: self.first, last: self.last }
    }
}

/// A scope's samples, summed by the subject's stacks.
#[derive(Debug)]
pub(crate) struct Census {
    stacks: Table<StackId, Drawn>,
    frameless: Drawn,
}

impl Census {
    /// `stacks` is the number that the subject has.
    pub(crate) fn new(scope: &Scope<'_>, stacks: usize) -> Self {
        let mut census = Self { stacks: vec![Drawn::NONE; stacks].into(), frameless: Drawn::NONE };
        let (all, mut batch) = (scope.side.samples.len(), Vec::with_capacity(BATCH));
        for start in (0..all).step_by(BATCH) {
            batch.clear();
            scope.samples_among(start..all.min(start + BATCH)).for_each(|(_, sample)| batch.push(sample));
            census.prefetch(&batch);
            batch.iter().for_each(|sample| census.add(sample, scope.side.unit));
        }
        census
    }

    /// Nearly every row is a cache miss, and in a loop this short many of them overlap.
    fn prefetch(&self, samples: &[Sample]) {
        let rows = samples.iter().filter_map(|sample| self.stacks.get(sample.stack?));
        black_box(rows.fold(0, |any, drawn| any | drawn.count | drawn.last));
    }

    fn add(&mut self, sample: &Sample, unit: Unit) {
        let drawn = sample.stack.map_or(&mut self.frameless, |stack| &mut self.stacks[stack]);
        drawn.count += 1;
        drawn.size = drawn.size.saturating_add(sample.weight.unsigned_abs());
        drawn.weight = drawn.weight.saturating_add(sample.weight);
        drawn.first = drawn.first.min(sample.time);
        drawn.last = drawn.last.max(end(sample, unit));
    }

    pub(crate) fn has_negative_weights(&self) -> bool {
        self.stacks.rows().iter().chain([&self.frameless]).any(|drawn| drawn.weight < 0)
    }

    /// Visits each stack that has samples.
    #[inline]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Option<StackId>, &Drawn)) {
        for (stack, drawn) in
            self.stacks.iter().map(|(stack, drawn)| (Some(stack), drawn)).chain([(None, &self.frameless)])
        {
            if drawn.count > 0 {
                visit(stack, drawn);
            }
        }
    }
}
