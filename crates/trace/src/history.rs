//! What lay at an address at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Ranges of like size that start within one's length of an address. Real ones are a handful.
const MAX_NEIGHBORS: usize = 1024;

/// Ranges of addresses that are loaded, unloaded and reused, such as JIT code or images.
///
/// Events may be recorded in any order, which is how runtimes deliver them.
#[derive(Clone, Debug)]
pub struct AddressHistory<T> {
    /// Grouped by the magnitude of their size, so that one huge range does not slow the search among small ones.
    by_magnitude: BTreeMap<u32, Loads<T>>,
    /// Start address and time.
    unloads: BTreeSet<(u64, u64)>,
}

/// Keyed by start address and load time; holds the end address.
type Loads<T> = BTreeMap<(u64, u64), (u64, T)>;

impl<T> Default for AddressHistory<T> {
    fn default() -> Self {
        Self { by_magnitude: BTreeMap::new(), unloads: BTreeSet::new() }
    }
}

impl<T> AddressHistory<T> {
    /// From `time` on, `range` holds `value`. Time 0 stands for "since before the capture".
    pub fn load(&mut self, time: u64, range: Range<u64>, value: T) {
        if !range.is_empty() {
            let loads = self.by_magnitude.entry((range.end - range.start).ilog2()).or_default();
            loads.insert((range.start, time), (range.end, value));
        }
    }

    /// After `time`, whatever started at `start` is gone.
    pub fn unload(&mut self, time: u64, start: u64) {
        self.unloads.insert((start, time));
    }

    /// Whether nothing was ever loaded.
    pub fn is_empty(&self) -> bool {
        self.by_magnitude.is_empty()
    }

    /// The start of the range that held `address` at `time`, and its value.
    pub fn get(&self, address: u64, time: u64) -> Option<(u64, &T)> {
        let (start, loaded, value) = self
            .by_magnitude
            .iter()
            .filter_map(|(&magnitude, loads)| latest_covering(loads, magnitude, address, time))
            .max_by_key(|&(_, loaded, _)| loaded)?;
        // An unload at the very time of a load belongs to the range's previous owner.
        let unloaded = self.unloads.range((start, loaded)..(start, time)).any(|&(_, at)| at > loaded);
        (!unloaded).then_some((start, value))
    }
}

/// Visits each start address within reach once, however often it was reused.
fn latest_covering<T>(loads: &Loads<T>, magnitude: u32, address: u64, time: u64) -> Option<(u64, u64, &T)> {
    let lowest = address.saturating_sub(u64::MAX >> (63 - magnitude));
    let start_at_or_below = |limit: u64| loads.range(..=(limit, u64::MAX)).next_back().map(|(key, _)| key.0);
    std::iter::successors(start_at_or_below(address), |start| start_at_or_below(start.checked_sub(1)?))
        .take_while(|&start| start >= lowest)
        .take(MAX_NEIGHBORS)
        .filter_map(|start| loads.range((start, 0)..=(start, time)).next_back())
        .filter(|(_, (end, _))| address < *end)
        .map(|(&(start, loaded), (_, value))| (start, loaded, value))
        .max_by_key(|&(_, loaded, _)| loaded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_address_has_the_owner_of_its_time() {
        let mut history = AddressHistory::default();
        history.load(30, 0x90..0x400, "second");
        history.unload(20, 0x100);
        history.load(10, 0x100..0x120, "first");

        let owner = |time| history.get(0x110, time).map(|(_, name)| *name);
        assert_eq!(
            [5, 10, 20, 25, 30].map(owner),
            [None, Some("first"), Some("first"), None, Some("second")]
        );
        assert_eq!(history.get(0x120, 15), None);
        assert_eq!(history.get(0x3ff, 99), Some((0x90, &"second")));
    }

    #[test]
    fn a_load_without_an_unload_replaces_what_it_covers() {
        let mut history = AddressHistory::default();
        history.load(0, 0..u64::MAX, "all");
        history.load(5, 0x100..0x200, "part");
        assert_eq!(history.get(0x150, 4), Some((0, &"all")));
        assert_eq!(history.get(0x150, 5), Some((0x100, &"part")));
        assert_eq!(history.get(0x200, 5), Some((0, &"all")));
    }
}
