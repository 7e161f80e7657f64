//! Who owned an address or an id at a time, judged from the sightings on either side of that time.

use std::collections::BTreeMap;
use std::ops::Range;

/// A method can run this long before its load event: it is published first, and its thread may be preempted.
const HEAD_START: u64 = 100_000_000;

/// Bodies of like size that start within one body's length of an address. Real ones are a handful.
const MAX_NEIGHBORS: usize = 1024;

/// How an owner was seen. At one instant, the old owner leaves before the new one comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Seen {
    Leaving,
    Arriving,
    Present,
}

#[derive(Clone, Copy, Debug)]
struct Sighting<T> {
    time: u64,
    seen: Seen,
    owner: T,
}

/// Keyed by start and time; holds the size and the owner.
type Sightings<T> = BTreeMap<(u64, u64, Seen), (u32, T)>;

/// Ranges and their changing owners, recorded in any order.
#[derive(Debug)]
pub(super) struct Tenures<T> {
    /// Grouped by the magnitude of their size, so that a large range does not slow the search among small ones.
    by_magnitude: BTreeMap<u32, Sightings<T>>,
}

impl<T> Default for Tenures<T> {
    fn default() -> Self {
        Self { by_magnitude: BTreeMap::new() }
    }
}

impl<T: Copy + Eq> Tenures<T> {
    pub(super) fn record(&mut self, time: u64, seen: Seen, start: u64, size: u32, owner: T) {
        if let Some(magnitude) = size.checked_ilog2() {
            self.by_magnitude.entry(magnitude).or_default().insert((start, time, seen), (size, owner));
        }
    }

    /// The owner of `address` at `time` if that is certain, and the times for which the answer is the same.
    pub(super) fn owner(&self, address: u64, time: u64) -> (Option<T>, Range<u64>) {
        let (mut before, mut after) = (None::<Sighting<T>>, None::<Sighting<T>>);
        let mut valid = 0..u64::MAX;
        for ((start, at, seen), (size, owner)) in self.neighbors(address, time) {
            let sighting = (address - start < size.into()).then_some(Sighting { time: at, seen, owner });
            let order = |sighting: &Sighting<T>| (sighting.time, sighting.seen);
            if at <= time {
                valid.start = valid.start.max(at);
                before = before.into_iter().chain(sighting).max_by_key(order);
            } else {
                valid.end = valid.end.min(at);
                after = after.into_iter().chain(sighting).min_by_key(order);
            }
        }

        let owner = match (before, after) {
            (None, Some(first)) if first.seen == Seen::Arriving => {
                let earliest = first.time.saturating_sub(HEAD_START);
                if time < earliest {
                    valid.end = valid.end.min(earliest);
                } else {
                    valid.start = valid.start.max(earliest);
                }
                (time >= earliest).then_some(first.owner)
            }
            // If the next sighting is of another owner, events were lost, and nobody knows when it took over.
            (Some(last), next) if last.seen != Seen::Leaving => {
                next.is_none_or(|next| next.owner == last.owner).then_some(last.owner)
            }
            (_, next) => next.filter(|next| next.seen != Seen::Arriving).map(|next| next.owner),
        };
        (owner, valid)
    }

    /// For each start within reach of `address`, the last sighting up to `time` and the first one after it.
    fn neighbors(&self, address: u64, time: u64) -> impl Iterator<Item = ((u64, u64, Seen), (u32, T))> {
        self.by_magnitude.iter().flat_map(move |(&magnitude, sightings)| {
            let lowest = address.saturating_sub((2 << magnitude) - 1);
            let start_up_to = |limit: u64| {
                sightings.range(..=(limit, u64::MAX, Seen::Present)).next_back().map(|(key, _)| key.0)
            };
            std::iter::successors(start_up_to(address), move |start| start_up_to(start.checked_sub(1)?))
                .take_while(move |&start| start >= lowest)
                .take(MAX_NEIGHBORS)
                .flat_map(move |start| {
                    let now = (start, time, Seen::Present);
                    let last = sightings.range(..=now).next_back();
                    let next = sightings.range(now..).find(|(key, _)| **key != now);
                    last.into_iter().chain(next).filter(move |(key, _)| key.0 == start)
                })
                .map(|(key, value)| (*key, *value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Seen::{Arriving, Leaving, Present};
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// The owner of address 0x110 at each half second from 0.5 on, with `-` for none.
    fn owners(sightings: &[(u64, Seen, char)]) -> String {
        let mut tenures = Tenures::default();
        tenures.record(2 * SECOND, Arriving, 0x108, 8, '!');
        for &(second, seen, owner) in sightings.iter().rev() {
            let (start, size) = if owner == 'a' { (0x100, 0x20) } else { (0xf0, 0x400) };
            tenures.record(second * SECOND, seen, start, size, owner);
        }
        let owner_at = |time| {
            let (owner, valid) = tenures.owner(0x110, time);
            assert!(valid.contains(&time));
            assert_eq!([valid.start, valid.end - 1].map(|edge| tenures.owner(0x110, edge).0), [owner; 2]);
            owner.unwrap_or('-')
        };
        (0..5).map(|second| owner_at(second * SECOND + SECOND / 2)).collect()
    }

    #[test]
    fn a_reused_address_has_the_owner_of_its_time() {
        assert_eq!(owners(&[(1, Arriving, 'a'), (2, Leaving, 'a'), (3, Arriving, 'b')]), "-a-bb");
        assert_eq!(owners(&[(1, Arriving, 'a'), (2, Leaving, 'a'), (2, Arriving, 'b')]), "-abbb");
    }

    #[test]
    fn a_rundown_reaches_back_to_an_unload_or_its_own_load() {
        assert_eq!(owners(&[(4, Present, 'a')]), "aaaaa");
        assert_eq!(owners(&[(2, Leaving, 'a'), (4, Present, 'b')]), "aabbb");
        assert_eq!(owners(&[(2, Arriving, 'a'), (4, Present, 'a')]), "--aaa");
        assert_eq!(owners(&[(1, Leaving, 'a'), (3, Arriving, 'b'), (4, Present, 'b')]), "a--bb");
    }

    #[test]
    fn a_lost_unload_leaves_the_time_between_owners_unnamed() {
        assert_eq!(owners(&[(1, Present, 'a'), (3, Present, 'b')]), "a--bb");
        assert_eq!(owners(&[(1, Arriving, 'a'), (3, Arriving, 'b')]), "---bb");
    }

    #[test]
    fn only_a_first_owner_may_run_ahead_of_its_load() {
        let mut tenures = Tenures::default();
        tenures.record(SECOND, Arriving, 0x100, 0x20, 'b');
        assert_eq!(tenures.owner(0x100, SECOND - 1000).0, Some('b'));
        assert_eq!(tenures.owner(0x120, SECOND).0, None);
        tenures.record(SECOND - 2000, Leaving, 0x100, 0x20, 'a');
        assert_eq!(tenures.owner(0x100, SECOND - 1000).0, None);
    }
}
