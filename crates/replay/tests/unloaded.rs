//! A method whose code is gone by the time that its sample is walked never hides its caller.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use perfbridge_replay::{
    Architecture, FileKey, Machine, Mapping, RawSample, Record, RecordKind, Registers, Replay, Settings, Task,
};
use perfbridge_symbolizer::SharedFile;
use perfbridge_trace::{Capture, Tier};

const TASK: Task = Task { pid: 7, tid: 7 };
const HEAP: u64 = 0x7f00_0000_0000;
const OUTER: u64 = HEAP + 0x100;
const CALLER: u64 = HEAP + 0x200;
const LEAF: u64 = HEAP + 0x300;

/// `push rbp; mov rbp, rsp; call X`
const CALLING: [u8; 9] = [0x55, 0x48, 0x8b, 0xec, 0xe8, 0, 0, 0, 0];
const INTO_CALLER: u64 = CALLER + CALLING.len() as u64;
/// `push rbp; push r15; push r14; push r13; push r12; push rbx`
const PUSHING: [u8; 10] = [0x55, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x41, 0x54, 0x53];

/// The caller's frame record. The leaf's return address lies just below it.
const CALLER_FRAME: u64 = 0x7ffe_0000_1000;
const LEAF_FRAME: u64 = CALLER_FRAME - 16;

/// The process's memory from [`HEAP`] on.
struct Memory(Vec<u8>);

impl Memory {
    /// With the two callers, and nothing mapped where the leaf was.
    fn unmapped() -> Self {
        let header = (HEAP + 0x10_0000).to_le_bytes();
        let mut memory = Self(vec![0; 0x280]);
        for start in [OUTER, CALLER] {
            let at = (start - HEAP) as usize;
            memory.0[at - 8..at].copy_from_slice(&header);
            memory.0[at..at + CALLING.len()].copy_from_slice(&CALLING);
        }
        memory
    }

    /// With `code` where the leaf was, amid `filler`.
    fn with(filler: u8, code: &[u8]) -> Self {
        let mut memory = Self::unmapped();
        memory.0.resize((LEAF - HEAP) as usize, filler);
        memory.0.extend(code);
        memory.0.resize(0x1000, filler);
        memory
    }

    /// Unmapped, cleared, and covered by an assembly.
    fn fates() -> [Self; 3] {
        [Self::unmapped(), Self::with(0, &[]), Self::with(0xcc, &PUSHING)]
    }

    /// The methods, root first, of a sample at `offset` in the leaf, with `top` on the stack below the caller.
    fn walk(&mut self, tier: Tier, offset: u64, fp: u64, top: &[u64]) -> String {
        let settings =
            Settings { architecture: Architecture::X86_64, origin: 0, kernel_text: None, max_chain: 127 };
        let mut replay = Replay::new(Capture::default(), settings);
        let record = |kind| Record { time: 1, event: 0, task: TASK, cpu: None, kind };
        let range = HEAP..HEAP + 0x1000;
        let heap = Mapping { range, file_offset: 0, path: "//anon".into(), inode: 0, build_id: None };
        replay.apply(record(RecordKind::Map(TASK.pid, heap)), self);
        let process = replay.process_row(TASK.pid).unwrap();
        for (start, tier) in [(OUTER, Tier::Optimized), (CALLER, Tier::Optimized), (LEAF, tier)] {
            replay.add_method(process, start..start + 0x40, Some(tier));
        }

        let callers = [CALLER_FRAME + 16, OUTER + CALLING.len() as u64, 0, 0];
        let sp = CALLER_FRAME - 8 * top.len() as u64;
        let value = |number: u64| [fp, sp, LEAF + offset].get(number.checked_sub(6)? as usize).copied();
        let sample = RawSample {
            registers: Registers::from_perf(Architecture::X86_64, value),
            stack: top.iter().chain(&callers).flat_map(|word| word.to_le_bytes()).collect(),
            ..RawSample::default()
        };
        replay.apply(record(RecordKind::Sample(sample.into())), self);

        let name = |address: u64| ["outer", "caller", "leaf"][((address - OUTER) / 0x100) as usize];
        let frames = replay.next_sample().unwrap().frames;
        let names = frames.iter().map(|frame| frame.address.map_or("BROKEN", |address| name(address.get())));
        names.collect::<Vec<_>>().join(" ")
    }
}

impl Machine for Memory {
    fn open(&mut self, _: u32, _: &Mapping) -> Option<(FileKey, SharedFile)> {
        None
    }

    fn read_code(&mut self, _: u32, address: u64, buffer: &mut [u8]) -> usize {
        let rest = self.0.get((address - HEAP) as usize..).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        length
    }
}

#[test]
fn the_caller_is_found_before_within_and_after_the_frame() {
    let ended = Memory(Vec::new());
    for (fate, mut memory) in Memory::fates().into_iter().chain([ended]).enumerate() {
        for (offset, fp, top) in [
            (0, CALLER_FRAME, &[INTO_CALLER][..]),
            (1, CALLER_FRAME, &[CALLER_FRAME, INTO_CALLER]),
            (10, LEAF_FRAME, &[CALLER_FRAME, INTO_CALLER]),
            (10, LEAF_FRAME, &[1, 2, 3, 4, CALLER_FRAME, INTO_CALLER]),
            (20, CALLER_FRAME, &[INTO_CALLER]),
        ] {
            let stack = memory.walk(Tier::Optimized, offset, fp, top);
            assert_eq!(stack, "outer caller leaf", "fate {fate}, at {offset} with {top:x?}");
        }
    }
}

#[test]
fn a_return_address_that_may_be_stale_is_not_trusted() {
    for mut memory in Memory::fates() {
        let pushed = memory.walk(Tier::Optimized, 10, CALLER_FRAME, &[1, INTO_CALLER]);
        let stale =
            memory.walk(Tier::Optimized, 10, LEAF_FRAME, &[1, INTO_CALLER, CALLER_FRAME, INTO_CALLER]);
        assert_eq!([pushed, stale], ["BROKEN leaf"; 2]);
    }
}

#[test]
fn precompiled_code_is_read_though_it_has_no_header() {
    let top = [1, 2, 3, 4, 5, CALLER_FRAME, INTO_CALLER];
    let stack = Memory::with(0xcc, &PUSHING).walk(Tier::ReadyToRun, 10, CALLER_FRAME, &top);
    assert_eq!(stack, "outer caller leaf");
}
