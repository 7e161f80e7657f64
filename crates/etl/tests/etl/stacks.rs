//! Which stack, process and image a sample gets.

use perfbridge_trace::{Frame, ViewKind};

use crate::log::*;
use crate::shown::*;

fn frames(log: &Log) -> Vec<String> {
    shown(&read(open(&log.bytes())), &ViewKind::Cpu).iter().map(Shown::frames).collect()
}

#[test]
fn one_user_half_completes_all_the_kernel_halves_before_it() {
    for is_32_bit in [false, true] {
        let mut log = Log { is_32_bit, ..Log::new() }.with_process();
        log.at(10).sample_with_stack(TID, &[KERNEL]).at(20).sample_with_stack(TID, &[KERNEL, KERNEL + 8]);
        log.on(1).at(900).stack(15, TID, &[A, NTDLL]);
        log.at(1000).sample_with_stack(TID, &[KERNEL]).at(1100).sample(TID, B).at(1200).sample(TID, NTDLL);
        let expected = [
            "ntdll!?;a!?;ntoskrnl!?",
            "ntdll!?;a!?;ntoskrnl!?;ntoskrnl!?",
            "BROKEN;ntoskrnl!?",
            "BROKEN;b!?",
            "BROKEN;ntdll!?",
        ];
        assert_eq!(frames(&log), expected);
        let root = &shown(&read(open(&log.bytes())), &ViewKind::Cpu)[0].lines[0];
        assert_eq!(*root, format!("Process{} Shop (100) Args: --port 80", if is_32_bit { 32 } else { 64 }));
    }
}

#[test]
fn a_key_means_its_next_definition() {
    let mut log = Log::new().with_process();
    let define = |log: &mut Log, stack: &[u64]| _ = log.kernel(24, 35, bytes![7u64, log.pointers(stack)]);
    define(&mut log, &[C, NTDLL]);
    log.at(10).sample(TID, KERNEL).kernel(24, 37, bytes![10u64, PID, TID, 7u64]);
    log.kernel(24, 38, bytes![10u64, PID, TID, 7u64]);
    define(log.at(20), &[A, NTDLL]);
    log.at(30).sample(TID, B).kernel(24, 38, bytes![30u64, PID, TID, 7u64]);
    define(log.at(40), &[B, NTDLL]);
    define(log.at(50), &[KERNEL]);
    log.at(60).sample(TID, C).kernel(24, 38, bytes![60u64, PID, TID, 7u64]);
    assert_eq!(frames(&log), ["ntdll!?;a!?;ntoskrnl!?", "ntdll!?;b!?", "BROKEN;c!?"]);
}

#[test]
fn only_return_addresses_are_moved_back_into_their_calls() {
    let mut log = Log::new().with_process();
    log.at(10).sample_with_stack(TID, &[KERNEL, KERNEL, A, NTDLL]);
    let trace = read(open(&log.bytes()));
    let address = |frame| if let Frame::Address { address, .. } = trace.frames[frame] { address } else { 0 };
    let stack = trace.view(&ViewKind::Cpu).unwrap().samples[0].stack;
    assert_eq!(Vec::from_iter(trace.stacks.walk(stack).map(address)), [0x100, 0xff, 0x100, 0xff]);
}

#[test]
fn reused_ids_and_addresses_have_the_owner_of_their_time() {
    let mut log = Log::new().with_process();
    log.at(10).sample(TID, A).at(20).image(END, PID, A - 0x100, 0x1000, "a.dll").at(30).sample(TID, A);
    log.at(40).image(START, PID, A - 0x100, 0x1000, "later.dll").at(50).sample(TID, A);
    log.at(55).sample_with_stack(TID, &[KERNEL]).at(60).thread(END, PID, TID).process(END, PID, "Shop.exe");
    log.at(70).process(START, PID, "Other.exe").thread(START, PID, TID).at(80).sample_with_stack(TID, &[A]);
    assert_eq!(
        frames(&log),
        ["BROKEN;a!?", "BROKEN;?!?", "BROKEN;later!?", "BROKEN;ntoskrnl!?", "BROKEN;?!?"]
    );
    let roots = &shown(&read(open(&log.bytes())), &ViewKind::Cpu)[4].lines[..2];
    assert_eq!(roots, ["Process64 Other (100) Args: --port 80", "Thread (104) CPU=1ms (Startup Thread)"]);
}

#[test]
fn the_closing_rundown_alone_describes_everything() {
    let mut log = Log::new();
    log.kernel(15, 73, bytes![0u32, 1250u32, 10_000u32]).at(10).sample(TID, SHOP).sample(0, KERNEL);
    log.at(20).process(CLOSING_RUNDOWN, PID, "Shop.exe").thread(CLOSING_RUNDOWN, PID, TID);
    log.image(CLOSING_RUNDOWN, PID, SHOP - 0x100, 0x1000, "Shop.exe").kernel(5, 72, bytes![PID, TID, "Büro"]);
    let samples = shown(&read(open(&log.bytes())), &ViewKind::Cpu);
    let [Shown { weight: 125_000, lines, .. }] = &samples[..] else { panic!("{samples:?}") };
    assert_eq!(
        lines[..],
        ["Process64 Shop (100) Args: --port 80", "Thread (104) (Büro)", "BROKEN", "shop!?"]
    );
}

#[test]
fn a_circular_log_that_has_wrapped_reads_in_order() {
    let mut log = Log::new().with_process();
    for time in 1..=3000 {
        log.on(time as u16 % 2).at(10 * time).sample(TID, KERNEL).stack(10 * time, TID, &[KERNEL]);
        log.at(10 * time + 1).stack(10 * time, TID, &[[A, B, C][time as usize % 3], NTDLL]);
    }
    let mut buffers = log.buffers();
    buffers[1..].rotate_left(3);
    let wrapped = shown(&read(open(&buffers.concat())), &ViewKind::Cpu);
    assert_eq!(Vec::from_iter(wrapped.iter().map(Shown::frames)), frames(&log));
    assert_eq!(inclusive(&wrapped, "b!?"), 1000);
}

#[test]
fn a_sample_weighs_the_interval_of_its_time() {
    let mut log = Log::new().with_process();
    log.at(5).sample(TID, A).at(10).kernel(15, 73, bytes![0u32, 10_000u32, 10_000u32]).at(20).sample(TID, A);
    log.at(30).kernel(15, 72, bytes![0u32, 1250u32, 10_000u32]).at(40).sample(TID, A);
    let samples = shown(&read(open(&log.bytes())), &ViewKind::Cpu);
    assert_eq!(Vec::from_iter(samples.iter().map(|sample| sample.weight)), [1_000_000, 1_000_000, 125_000]);
}
