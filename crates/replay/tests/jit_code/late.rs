//! A method that its runtime reports late, or never, keeps its caller.

use perfbridge_replay::Awaited;
use perfbridge_trace::Tier;

use crate::process::{
    CALLER, CALLER_FRAME, INTO_CALLER, LEAF, LEAF_FRAME, Memory, OUTER, PUSHING, Process, Refusing,
};

const WHOLE: &str = "outer caller leaf";

/// The stack of a leaf that has run [`PUSHING`]. A walk by frame pointers skips its caller.
const PUSHED: [u64; 7] = [1, 2, 3, 4, 5, CALLER_FRAME, INTO_CALLER];

/// Its runtime has listed these methods.
fn listing(methods: &[u64]) -> Process {
    let mut process = Process::new(Memory::with(0xcc, &PUSHING));
    process.replay.expect_methods(process.row, Awaited::New);
    for &method in methods {
        process.report(method, Tier::ReadyToRun);
    }
    process
}

fn set_doubt(process: &mut Process, is_in_doubt: bool) {
    process.memory.source = Some(Refusing { is_in_doubt });
}

/// Retries ten times a second, and returns the milliseconds at which a sample becomes final, and its stack.
fn retry(process: &mut Process, milliseconds: std::ops::Range<u64>) -> Option<(u64, String)> {
    milliseconds.step_by(100).find_map(|now| {
        process.replay.retry_waiting(now * 1_000_000, &mut process.memory);
        Some((now, process.next_stack()?))
    })
}

#[test]
fn a_method_that_is_never_reported_is_left_by_its_frame() {
    for top in [&[CALLER_FRAME, INTO_CALLER][..], &[1, CALLER_FRAME, INTO_CALLER]] {
        let mut process = listing(&[OUTER, CALLER]);
        process.sample(10, LEAF_FRAME, top);
        assert_eq!(retry(&mut process, 0..9000), Some((3000, WHOLE.to_owned())), "{top:x?}");
    }
}

#[test]
fn what_cannot_be_a_stub_waits_seconds_for_its_report() {
    for (known, late, offset, top) in [(CALLER, LEAF, 10, &PUSHED[..]), (LEAF, CALLER, 0, &[INTO_CALLER])] {
        let mut process = listing(&[OUTER, known]);
        process.sample(offset, CALLER_FRAME, top);
        assert_eq!(retry(&mut process, 0..2000), None);
        process.report(late, Tier::ReadyToRun);
        assert_eq!(retry(&mut process, 2000..9000), Some((2000, WHOLE.to_owned())));
    }
}

#[test]
fn a_stub_holds_up_its_first_sample_briefly_and_no_other() {
    let mut process = listing(&[OUTER, CALLER]);
    process.sample(0, CALLER_FRAME, &[INTO_CALLER]);
    assert_eq!(retry(&mut process, 0..9000), Some((400, WHOLE.to_owned())));
    process.sample(0, CALLER_FRAME, &[INTO_CALLER]);
    assert_eq!(process.next_stack().unwrap(), WHOLE);
}

#[test]
fn a_stall_of_the_recorder_does_not_use_up_the_wait() {
    let mut process = listing(&[OUTER, CALLER]);
    process.sample(10, CALLER_FRAME, &PUSHED);
    assert_eq!(retry(&mut process, 60_000..60_500), None);
    process.report(LEAF, Tier::ReadyToRun);
    assert_eq!(retry(&mut process, 60_500..70_000), Some((60_500, WHOLE.to_owned())));
}

#[test]
fn each_sample_that_has_no_room_to_wait_is_counted() {
    let mut process = listing(&[OUTER, CALLER]);
    for _ in 0..50_000 {
        process.sample(10, CALLER_FRAME, &PUSHED);
    }
    process.report(LEAF, Tier::ReadyToRun);
    process.replay.stop_waiting(None, &mut process.memory);
    let guessed = std::iter::from_fn(|| process.next_stack()).filter(|stack| stack != WHOLE).count();
    assert!((1..50_000).contains(&guessed), "{guessed}");
    assert_eq!(process.replay.quality().degraded_samples, guessed as u64);
}

#[test]
fn samples_wait_while_a_source_is_in_doubt_even_where_it_had_refused_before() {
    let mut process = Process::new(Memory::with(0xcc, &PUSHING));
    set_doubt(&mut process, false);
    process.sample(10, CALLER_FRAME, &PUSHED);
    assert!(process.next_stack().is_some());

    set_doubt(&mut process, true);
    process.sample(0, CALLER_FRAME, &[INTO_CALLER]);
    process.sample(10, CALLER_FRAME, &PUSHED);
    assert_eq!(retry(&mut process, 0..2000), None);

    set_doubt(&mut process, false);
    process.replay.expect_methods(process.row, Awaited::New);
    [OUTER, CALLER, LEAF].into_iter().for_each(|method| process.report(method, Tier::ReadyToRun));
    assert_eq!(retry(&mut process, 2000..9000), Some((2000, WHOLE.to_owned())));
    assert_eq!(process.next_stack().unwrap(), WHOLE);
}

#[test]
fn a_process_that_exits_in_doubt_holds_up_no_sample_for_long() {
    let mut process = Process::new(Memory::with(0xcc, &PUSHING));
    set_doubt(&mut process, true);
    process.sample(10, CALLER_FRAME, &PUSHED);
    assert_eq!(retry(&mut process, 0..500), None);
    process.exit();
    assert_eq!(retry(&mut process, 500..9000).unwrap().0, 500);
}
