//! The collectible addresses that are read again a number of times, though they are not sampled.
//!
//! Two reads that agree may have had another method between them, if a name keeps returning to the address. Only
//! further reads can show that, and a thread that is rarely sampled would not cause them.

use std::collections::VecDeque;

use super::collectible::READS_TO_PROVE;

/// A program in which names return has few such addresses, and each is met again and again.
const MAX_ADDRESSES: usize = 16;

/// How many are read at a time, which takes about 0.1 ms.
const ADDRESSES_PER_POLL: usize = 4;

/// Each address with the reads that it has left.
#[derive(Default)]
pub(super) struct WatchList(VecDeque<(u64, u8)>);

impl WatchList {
    /// It takes the place of another, if need be.
    pub(super) fn add(&mut self, address: u64) {
        if self.0.iter().all(|&(known, _)| known != address) {
            self.0.truncate(MAX_ADDRESSES - 1);
            self.0.push_front((address, READS_TO_PROVE));
        }
    }

    /// Adds as many of the last `addresses` as there is room for.
    pub(super) fn add_last(&mut self, addresses: &[u64]) {
        addresses.iter().rev().take(MAX_ADDRESSES).rev().for_each(|&address| self.add(address));
    }

    /// The addresses whose turn it is.
    pub(super) fn take_due(&mut self) -> Vec<u64> {
        let due = Vec::from_iter(self.0.drain(..self.0.len().min(ADDRESSES_PER_POLL)));
        self.0.extend(due.iter().map(|&(address, left)| (address, left - 1)).filter(|&(_, left)| left > 0));
        due.into_iter().map(|(address, _)| address).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_gets_all_its_reads_and_no_more() {
        let mut list = WatchList::default();
        (0..6).chain(0..6).for_each(|address| list.add(address));
        let reads = Vec::from_iter(std::iter::repeat_with(|| list.take_due()).take(100).flatten());
        assert!(
            (0..6)
                .all(|address| reads.iter().filter(|&&it| it == address).count()
                    == usize::from(READS_TO_PROVE))
        );
    }
}
