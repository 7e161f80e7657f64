//! An ordered map for the hundred thousand addresses of a code heap.
//!
//! Those come in rising order, which leaves the nodes of a `BTreeMap` half empty, and its searches are slow.

use std::cell::Cell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

/// Each 64 KB of addresses has a block.
pub(super) struct AddressMap<T> {
    blocks: FxHashMap<u64, Block<T>>,
    /// Their keys.
    bases: BTreeSet<u64>,
}

/// Never empty.
struct Block<T> {
    /// In order.
    offsets: Vec<u16>,
    values: Vec<T>,
    /// The result of the last search. A scan goes through in order, and a sample's address is sought several times.
    hint: Cell<usize>,
}

impl<T> Block<T> {
    /// How many offsets are not above this one.
    fn count_up_to(&self, offset: u16) -> usize {
        let is_right = |&count: &usize| {
            self.offsets.split_at_checked(count).is_some_and(|(before, after)| {
                before.last().is_none_or(|&last| last <= offset)
                    && after.first().is_none_or(|&next| next > offset)
            })
        };
        let hinted = [self.hint.get(), self.hint.get() + 1].into_iter().find(is_right);
        self.hint.set(hinted.unwrap_or_else(|| self.offsets.partition_point(|&known| known <= offset)));
        self.hint.get()
    }

    /// As `binary_search` does.
    fn search(&self, offset: u16) -> Result<usize, usize> {
        let count = self.count_up_to(offset);
        count.checked_sub(1).filter(|&index| self.offsets[index] == offset).ok_or(count)
    }
}

/// The base of its block, and its offset.
fn split(address: u64) -> (u64, u16) {
    (address & !u64::from(u16::MAX), address as u16)
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self { blocks: FxHashMap::default(), bases: BTreeSet::new() }
    }
}

impl<T> AddressMap<T> {
    pub(super) fn get(&self, address: u64) -> Option<&T> {
        let (base, offset) = split(address);
        let block = self.blocks.get(&base)?;
        block.values.get(block.search(offset).ok()?)
    }

    pub(super) fn get_mut(&mut self, address: u64) -> Option<&mut T> {
        let (base, offset) = split(address);
        let block = self.blocks.get_mut(&base)?;
        let index = block.search(offset).ok()?;
        block.values.get_mut(index)
    }

    /// The entry with the highest address that is not above this one.
    pub(super) fn last_up_to(&self, address: u64) -> Option<(u64, &T)> {
        let (base, offset) = split(address);
        let own = self.blocks.get(&base);
        let in_own_block =
            own.and_then(|block| Some((base, block, block.count_up_to(offset).checked_sub(1)?)));
        let (base, block, index) = in_own_block.or_else(|| {
            let (&base, block) = self.blocks.get_key_value(self.bases.range(..base).next_back()?)?;
            Some((base, block, block.offsets.len() - 1))
        })?;
        Some((base + u64::from(block.offsets[index]), &block.values[index]))
    }

    /// In no particular order.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut T)> {
        self.blocks.iter_mut().flat_map(|(&base, block)| {
            block.offsets.iter().map(move |&offset| base + u64::from(offset)).zip(&mut block.values)
        })
    }

    pub(super) fn insert(&mut self, address: u64, value: T) {
        const MAX_SPARE: usize = 128;
        let (base, offset) = split(address);
        let block = self.blocks.entry(base).or_insert_with(|| {
            self.bases.insert(base);
            Block { offsets: Vec::new(), values: Vec::new(), hint: Cell::new(0) }
        });
        match block.search(offset) {
            Ok(index) => block.values[index] = value,
            Err(index) => {
                // Doubling would waste a quarter of the memory.
                if block.values.len() == block.values.capacity() {
                    block.values.reserve_exact(MAX_SPARE.min(3 * block.values.len() + 4));
                }
                block.offsets.insert(index, offset);
                block.values.insert(index, value);
            }
        }
    }

    pub(super) fn remove(&mut self, address: u64) {
        let (base, offset) = split(address);
        let Some(block) = self.blocks.get_mut(&base) else { return };
        if let Ok(index) = block.search(offset) {
            block.offsets.remove(index);
            block.values.remove(index);
        }
        if block.offsets.is_empty() {
            self.blocks.remove(&base);
            self.bases.remove(&base);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_answers_as_a_b_tree_does() {
        let (mut ours, mut plain) = (AddressMap::default(), BTreeMap::new());
        let address = |step: u64, factor: u64| (step * factor % 41 * 0x3001).wrapping_sub(0x2_0000);
        for step in 0..2000 {
            ours.insert(address(step, 7), step);
            plain.insert(address(step, 7), step);
            for gone in [address(step, 11), address(step / 2, 3)] {
                ours.remove(gone);
                plain.remove(&gone);
            }
            let asked = address(step, 5).wrapping_sub(step % 2);
            assert_eq!(ours.get(asked), plain.get(&asked));
            assert_eq!(ours.last_up_to(asked), plain.range(..=asked).next_back().map(|(&at, it)| (at, it)));
            let mut all = Vec::from_iter(ours.iter_mut());
            all.sort_unstable();
            assert!(all.into_iter().eq(plain.iter_mut().map(|(&at, it)| (at, it))));
        }
    }
}
