//! One process's executable memory at one moment.

use std::collections::BTreeMap;

use crate::Mapping;

/// The kernel reports no unmapping, so a range stays until another is mapped over it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mappings {
    by_start: BTreeMap<u64, Mapping>,
}

impl Mappings {
    pub(crate) fn at(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.by_start.range(..=address).next_back()?;
        mapping.range.contains(&address).then_some(mapping)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.by_start.values()
    }

    /// Whether `new` would put different code at an address that is already mapped.
    pub(crate) fn would_replace(&self, new: &Mapping) -> bool {
        let bias = |mapping: &Mapping| mapping.range.start.wrapping_sub(mapping.file_offset);
        self.overlapping(new).any(|old| {
            let same_file = old.path == new.path && old.inode == new.inode && bias(old) == bias(new);
            !(same_file || old.is_generated() && new.is_generated())
        })
    }

    pub(crate) fn insert(&mut self, new: Mapping) {
        if new.range.is_empty() {
            return;
        }
        for old in self.overlapping(&new).cloned().collect::<Vec<_>>() {
            self.by_start.remove(&old.range.start);
            for range in [old.range.start..new.range.start, new.range.end..old.range.end] {
                if !range.is_empty() {
                    let file_offset = old.file_offset.wrapping_add(range.start - old.range.start);
                    self.by_start.insert(range.start, Mapping { range, file_offset, ..old.clone() });
                }
            }
        }
        self.by_start.insert(new.range.start, new);
    }

    fn overlapping(&self, new: &Mapping) -> impl Iterator<Item = &Mapping> {
        let earlier = self.by_start.range(..new.range.end).rev().map(|(_, old)| old);
        earlier.take_while(|old| old.range.end > new.range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(range: std::ops::Range<u64>, path: &str) -> Mapping {
        Mapping { file_offset: range.start, range, path: path.into(), inode: 0, build_id: None }
    }

    #[test]
    fn a_mapping_splits_what_it_lands_on() {
        let mut mappings = Mappings::default();
        mappings.insert(mapping(0x1000..0x9000, "/old"));
        assert!(!mappings.would_replace(&mapping(0x3000..0x4000, "/old")));
        assert!(mappings.would_replace(&mapping(0x3000..0x4000, "/new")));
        mappings.insert(mapping(0x3000..0x4000, "/new"));

        assert_eq!(mappings.at(0x2fff), Some(&mapping(0x1000..0x3000, "/old")));
        assert_eq!(mappings.at(0x3000), Some(&mapping(0x3000..0x4000, "/new")));
        assert_eq!(mappings.at(0x4000), Some(&mapping(0x4000..0x9000, "/old")));
        assert_eq!(mappings.at(0x9000), None);
    }
}
