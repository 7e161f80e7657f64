//! Thread time, from context switches.

use perfbridge_trace::ViewKind;

use crate::log::*;
use crate::shown::*;

const READY: u8 = 1;
const TERMINATED: u8 = 4;
const WAITING: u8 = 5;
const WORKER: u32 = 108;
const SLEEPER: u32 = 112;

fn switch(log: &mut Log, time: u64, previous: u32, state: u8, next: u32, stack: &[u64]) {
    log.at(time).kernel(5, 36, bytes![next, previous, [0; 6], state, [0; 9]]);
    if let [kernel, user @ ..] = stack {
        log.stack(time, next, &[*kernel]).at(time + 1).stack(time, next, user);
    }
}

/// One CPU from 100 to 9,100 µs. A worker starts, preempts the main thread and ends; another thread only sleeps.
pub(crate) fn schedule() -> Log {
    let mut log = Log::new().with_process();
    log.thread(OPENING_RUNDOWN, PID, SLEEPER);
    switch(&mut log, 100, 0, READY, TID, &[KERNEL, A, NTDLL]);
    log.at(600).sample_with_stack(TID, &[SHOP, NTDLL]);
    switch(&mut log, 1000, TID, WAITING, 0, &[]);
    log.at(5000).kernel(5, 50, bytes![TID, 0u32]);
    switch(&mut log, 5200, 0, READY, TID, &[KERNEL, B, NTDLL]);
    log.at(5900).thread(START, PID, WORKER);
    switch(&mut log, 6000, TID, READY, WORKER, &[KERNEL, NTDLL]);
    log.at(6990).thread(END, PID, WORKER);
    switch(&mut log, 7000, WORKER, TERMINATED, TID, &[KERNEL, C, NTDLL]);
    switch(&mut log, 8000, TID, WAITING, 0, &[]);
    switch(&mut log, 9100, 0, READY, 0, &[]);
    log
}

#[test]
fn every_moment_of_every_thread_is_charged_to_where_it_stood() {
    let trace = read(open(&schedule().bytes()));
    let samples = shown(&trace, &ViewKind::ThreadTime);
    let of = |tid: u32| {
        let own = samples.iter().filter(|sample| sample.lines[1].starts_with(&format!("Thread ({tid})")));
        let span =
            |sample: &Shown| format!("{} +{} {}", sample.time / 1000, sample.weight / 1000, sample.frames());
        own.map(span).collect::<Vec<_>>()
    };
    let main = [
        "100 +500 ntdll!?;a!?;ntoskrnl!?;CPU_TIME",
        "600 +400 ntdll!?;shop!?;CPU_TIME",
        "1000 +4000 ntdll!?;b!?;ntoskrnl!?;BLOCKED_TIME",
        "5000 +200 ntdll!?;b!?;ntoskrnl!?;READIED_TIME",
        "5200 +800 ntdll!?;b!?;ntoskrnl!?;CPU_TIME",
        "6000 +1000 ntdll!?;c!?;ntoskrnl!?;READIED_TIME",
        "7000 +1000 ntdll!?;c!?;ntoskrnl!?;CPU_TIME",
        "8000 +1100 BLOCKED_TIME",
    ];
    assert_eq!(of(TID), main);
    assert_eq!(
        of(WORKER),
        ["5900 +100 ntdll!?;ntoskrnl!?;READIED_TIME", "6000 +1000 ntdll!?;ntoskrnl!?;CPU_TIME"]
    );
    assert_eq!(of(SLEEPER), ["100 +9000 BLOCKED_TIME"]);
    assert_eq!(trace.view(&ViewKind::Cpu).unwrap().total(), 1_000_000);
}

#[test]
fn compact_switches_are_not_passed_over_in_silence() {
    let trace = read(open(&Log::new().kernel(5, 37, vec![0; 32]).bytes()));
    assert!(notes(&trace).contains("Compact context switches are not read"));
}
