//! A process with three JIT-compiled methods: `outer` calls `caller`, which calls `leaf`.

use perfbridge_replay::{
    Architecture, CodeSource, FileKey, Load, Machine, Mapping, RawSample, Record, RecordKind, Registers,
    Replay, Settings, Task,
};
use perfbridge_symbolizer::SharedFile;
use perfbridge_trace::{Capture, ProcessId, Tier};

const TASK: Task = Task { pid: 7, tid: 7 };
const HEAP: u64 = 0x7f00_0000_0000;
pub(crate) const OUTER: u64 = HEAP + 0x100;
pub(crate) const CALLER: u64 = HEAP + 0x200;
pub(crate) const LEAF: u64 = HEAP + 0x300;

/// `push rbp; mov rbp, rsp; call X`
const CALLING: [u8; 9] = [0x55, 0x48, 0x8b, 0xec, 0xe8, 0, 0, 0, 0];
pub(crate) const INTO_CALLER: u64 = CALLER + CALLING.len() as u64;
/// `push rbp; push r15; push r14; push r13; push r12; push rbx`
pub(crate) const PUSHING: [u8; 10] = [0x55, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x41, 0x54, 0x53];

/// The caller's frame record. The leaf's return address lies just below it.
pub(crate) const CALLER_FRAME: u64 = 0x7ffe_0000_1000;
pub(crate) const LEAF_FRAME: u64 = CALLER_FRAME - 16;

/// A code source that finds nothing.
#[derive(Clone)]
pub(crate) struct Refusing {
    pub(crate) is_in_doubt: bool,
}

impl CodeSource for Refusing {
    fn prefetch(&mut self, _: &mut dyn Iterator<Item = u64>, _: u64) {}

    fn find(&mut self, _: u64, _: u64) -> Option<Load> {
        None
    }

    fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    fn read_code(&mut self, _: u64, _: usize, _: u64) -> Option<Vec<u8>> {
        None
    }
}

/// The process's memory from [`HEAP`] on.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    bytes: Vec<u8>,
    pub(crate) source: Option<Refusing>,
}

impl Memory {
    /// With the two callers, and nothing mapped where the leaf was.
    pub(crate) fn unmapped() -> Self {
        let header = (HEAP + 0x10_0000).to_le_bytes();
        let mut memory = Self { bytes: vec![0; 0x280], source: None };
        for start in [OUTER, CALLER] {
            let at = (start - HEAP) as usize;
            memory.bytes[at - 8..at].copy_from_slice(&header);
            memory.bytes[at..at + CALLING.len()].copy_from_slice(&CALLING);
        }
        memory
    }

    /// With `code` where the leaf was, amid `filler`.
    pub(crate) fn with(filler: u8, code: &[u8]) -> Self {
        let mut memory = Self::unmapped();
        memory.bytes.resize((LEAF - HEAP) as usize, filler);
        memory.bytes.extend(code);
        memory.bytes.resize(0x1000, filler);
        memory
    }
}

impl Machine for Memory {
    fn open(&mut self, _: u32, _: &Mapping) -> Option<(FileKey, SharedFile)> {
        None
    }

    fn read_code(&mut self, _: u32, address: u64, buffer: &mut [u8]) -> usize {
        let rest = self.bytes.get((address - HEAP) as usize..).unwrap_or_default();
        let length = rest.len().min(buffer.len());
        buffer[..length].copy_from_slice(&rest[..length]);
        length
    }

    fn code_source(&mut self, _: u32) -> Option<&mut dyn CodeSource> {
        Some(self.source.as_mut()?)
    }
}

pub(crate) struct Process {
    pub(crate) memory: Memory,
    pub(crate) replay: Replay,
    pub(crate) row: ProcessId,
}

impl Process {
    /// With no method reported yet.
    pub(crate) fn new(mut memory: Memory) -> Self {
        let settings =
            Settings { architecture: Architecture::X86_64, origin: 0, kernel_text: None, max_chain: 127 };
        let mut replay = Replay::new(Capture::default(), settings);
        let range = HEAP..HEAP + 0x1000;
        let heap = Mapping { range, file_offset: 0, path: "//anon".into(), inode: 0, build_id: None };
        replay.apply(record(RecordKind::Map(TASK.pid, heap)), &mut memory);
        Self { memory, row: replay.process_row(TASK.pid).unwrap(), replay }
    }

    pub(crate) fn report(&mut self, method: u64, tier: Tier) {
        self.replay.add_method(self.row, method..method + 0x40, Some(tier));
    }

    /// At time 0 and `offset` in the leaf, with `top` on the stack below the caller.
    pub(crate) fn sample(&mut self, offset: u64, fp: u64, top: &[u64]) {
        let callers = [CALLER_FRAME + 16, OUTER + CALLING.len() as u64, 0, 0];
        let sp = CALLER_FRAME - 8 * top.len() as u64;
        let value = |number: u64| [fp, sp, LEAF + offset].get(number.checked_sub(6)? as usize).copied();
        let sample = RawSample {
            registers: Registers::from_perf(Architecture::X86_64, value),
            stack: top.iter().chain(&callers).flat_map(|word| word.to_le_bytes()).collect(),
            ..RawSample::default()
        };
        self.replay.apply(record(RecordKind::Sample(sample.into())), &mut self.memory);
    }

    pub(crate) fn exit(&mut self) {
        self.replay.apply(record(RecordKind::Exit(TASK)), &mut self.memory);
    }

    /// The methods of the next sample whose walk is final, root first.
    pub(crate) fn next_stack(&mut self) -> Option<String> {
        let name = |address: u64| ["outer", "caller", "leaf"][((address - OUTER) / 0x100) as usize];
        let frames = self.replay.next_sample()?.frames;
        let names = frames.iter().map(|frame| frame.address.map_or("BROKEN", |address| name(address.get())));
        Some(names.collect::<Vec<_>>().join(" "))
    }
}

fn record(kind: RecordKind) -> Record {
    Record { time: 0, event: 0, task: TASK, cpu: None, kind }
}
