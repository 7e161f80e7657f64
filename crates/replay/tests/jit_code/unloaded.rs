//! A method whose code is gone by the time that its sample is walked never hides its caller.

use perfbridge_trace::Tier;

use crate::process::{CALLER, CALLER_FRAME, INTO_CALLER, LEAF, LEAF_FRAME, Memory, OUTER, PUSHING, Process};

/// Unmapped, cleared, and covered by an assembly.
fn fates() -> [Memory; 3] {
    [Memory::unmapped(), Memory::with(0, &[]), Memory::with(0xcc, &PUSHING)]
}

fn walk(memory: &Memory, tier: Tier, offset: u64, fp: u64, top: &[u64]) -> String {
    let mut process = Process::new(memory.clone());
    for (method, tier) in [(OUTER, Tier::Optimized), (CALLER, Tier::Optimized), (LEAF, tier)] {
        process.report(method, tier);
    }
    process.sample(offset, fp, top);
    process.next_stack().unwrap()
}

#[test]
fn the_caller_is_found_before_within_and_after_the_frame() {
    let ended = Memory::default();
    for (fate, memory) in fates().into_iter().chain([ended]).enumerate() {
        for (offset, fp, top) in [
            (0, CALLER_FRAME, &[INTO_CALLER][..]),
            (1, CALLER_FRAME, &[CALLER_FRAME, INTO_CALLER]),
            (10, LEAF_FRAME, &[CALLER_FRAME, INTO_CALLER]),
            (10, LEAF_FRAME, &[1, 2, 3, 4, CALLER_FRAME, INTO_CALLER]),
            (20, CALLER_FRAME, &[INTO_CALLER]),
        ] {
            let stack = walk(&memory, Tier::Optimized, offset, fp, top);
            assert_eq!(stack, "outer caller leaf", "fate {fate}, at {offset} with {top:x?}");
        }
    }
}

#[test]
fn a_return_address_that_may_be_stale_is_not_trusted() {
    for memory in fates() {
        let pushed = walk(&memory, Tier::Optimized, 10, CALLER_FRAME, &[1, INTO_CALLER]);
        let stale =
            walk(&memory, Tier::Optimized, 10, LEAF_FRAME, &[1, INTO_CALLER, CALLER_FRAME, INTO_CALLER]);
        assert_eq!([pushed, stale], ["BROKEN leaf"; 2]);
    }
}

#[test]
fn precompiled_code_is_read_though_it_has_no_header() {
    let top = [1, 2, 3, 4, 5, CALLER_FRAME, INTO_CALLER];
    let stack = walk(&Memory::with(0xcc, &PUSHING), Tier::ReadyToRun, 10, CALLER_FRAME, &top);
    assert_eq!(stack, "outer caller leaf");
}
