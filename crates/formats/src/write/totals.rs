//! Samples summed by stack, for the formats that have no times.

use perfbridge_trace::{Id, NameId, NamedStacks, StackId, Stacks, Table};

/// Stands for the stack of a sample that has no frames and no roots, where a format needs a name.
pub(crate) const NO_STACK: &str = "[no stack]";

/// The weight and count of the samples that end at one stack.
#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub(crate) weight: i64,
    pub(crate) count: i64,
}

/// A [`Total`] for each stack, and for none.
pub(crate) struct Totals(Vec<Total>);

/// Where a table that also has a row for "no stack" keeps `stack`.
pub(crate) fn slot(stack: Option<StackId>) -> usize {
    stack.map_or(0, |stack| stack.index() + 1)
}

/// In each [`slot`], the sum of `size` over the stack's frames.
pub(crate) fn path_sums<F: Copy>(stacks: &Stacks<F>, size: impl Fn(F) -> usize) -> Vec<usize> {
    let mut sums = vec![0];
    stacks.rows().iter().for_each(|node| sums.push(sums[slot(node.caller)] + size(node.frame)));
    sums
}

impl Totals {
    pub(crate) fn new(stacks: &NamedStacks) -> Self {
        Self::of(stacks, |weight| weight)
    }

    /// Sums only `part` of each weight.
    pub(crate) fn of(stacks: &NamedStacks, part: impl Fn(i64) -> i64) -> Self {
        let mut totals = vec![Total::default(); stacks.stacks.len() + 1];
        for sample in &stacks.samples {
            let total = &mut totals[slot(sample.stack)];
            *total =
                Total { weight: total.weight.saturating_add(part(sample.weight)), count: total.count + 1 };
        }
        Self(totals)
    }

    pub(crate) fn get(&self, stack: Option<StackId>) -> Total {
        self.0[slot(stack)]
    }

    /// Each stack that has samples.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Option<StackId>, Total)> {
        let stack = |slot: usize| slot.checked_sub(1).map(StackId::from_index);
        self.0
            .iter()
            .enumerate()
            .filter(|(_, total)| total.count > 0)
            .map(move |(at, total)| (stack(at), *total))
    }
}

/// Which stacks and names some sample reaches. Filtering leaves others behind, which must not reach the file.
pub(crate) struct Used {
    /// Each used stack's number among the used ones.
    pub(crate) stacks: Table<StackId, Option<u32>>,
    /// Each used name's number among the used ones.
    pub(crate) names: Table<NameId, Option<u32>>,
}

impl Used {
    pub(crate) fn new(named: &NamedStacks) -> Self {
        let mut stacks: Table<StackId, _> = vec![None; named.stacks.len()].into();
        let mut names: Table<NameId, _> = vec![None; named.names.len()].into();
        for stack in named.samples.iter().filter_map(|sample| sample.stack) {
            stacks[stack] = Some(0);
        }
        for (id, node) in named.stacks.iter().rev() {
            if stacks[id].is_some() {
                names[node.frame] = Some(0);
                if let Some(caller) = node.caller {
                    stacks[caller] = Some(0);
                }
            }
        }
        for rows in [stacks.rows_mut(), names.rows_mut()] {
            rows.iter_mut().flatten().zip(0..).for_each(|(row, number)| *row = number);
        }
        Self { stacks, names }
    }

    /// The used names' texts, in the order of their numbers.
    pub(crate) fn texts<'a>(&self, named: &'a NamedStacks) -> impl Iterator<Item = &'a str> {
        named.names.iter().filter(|&(id, _)| self.names[id].is_some()).map(|(_, name)| &*name.text)
    }

    /// The number of a name that is used.
    pub(crate) fn name(&self, id: NameId) -> u32 {
        self.names[id].unwrap_or_default()
    }
}
