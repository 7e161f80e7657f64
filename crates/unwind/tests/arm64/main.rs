//! arm64 stacks, as an emulator makes them, are walked whole from every instruction.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeSet;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol};
use perfbridge_testkit::{program, require};
use perfbridge_unwind::{
    Architecture, CallFrameTable, Code, CodeAddress, Ending, Method, Registers, Rule, Section, Site,
    UserStack, Walker,
};

const CHAIN: [&str; 6] =
    ["_start", "native_chained", "managed_small", "managed_large", "native_unchained", "native_leaf"];
const REGISTERS: usize = 33;
const MAX_SAMPLES: usize = 100_000;

/// Frames are indexes into [`CHAIN`].
struct Program {
    functions: [Range<u64>; 6],
    text: Section,
    table: Arc<CallFrameTable>,
    site: Option<Site<usize>>,
}

impl Program {
    fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let section = |name| {
            let section = elf.section_by_name(name).unwrap();
            Section { address: section.address(), bytes: section.data().unwrap().into() }
        };
        let symbols = CHAIN.map(|name| elf.symbol_by_name(name).unwrap());
        Self {
            functions: symbols.map(|symbol| symbol.address()..symbol.address() + symbol.size()),
            text: section(".text"),
            table: CallFrameTable::new(Architecture::Aarch64, section(".eh_frame"), None),
            site: None,
        }
    }

    fn code_at(&self, address: u64) -> &[u8] {
        &self.text.bytes[(address - self.text.address) as usize..]
    }
}

impl Code for Program {
    type Frame = usize;

    fn site(&mut self, address: CodeAddress) -> Option<&Site<usize>> {
        let frame = self.functions.iter().position(|function| function.contains(&address.for_lookup()))?;
        let range = self.functions[frame].clone();
        let method = Method { prolog: self.code_at(range.start), range, is_funclet: false };
        let managed =
            || Rule::managed(Architecture::Aarch64, &method, address, self.code_at(address.value()));
        let rule = self.table.rule(address.for_lookup()).unwrap_or_else(managed);
        Some(self.site.insert(Site { frame, rule, starts_threads: false }))
    }

    fn bytes_before(&mut self, _address: u64) -> Option<[u8; 8]> {
        None
    }
}

#[test]
fn every_instruction_leads_to_the_root() {
    let (clang, qemu) = (require!(program("clang")), require!(program("qemu-aarch64")));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sampled-arm64");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/arm64/sampled.S");
    let flags = ["--target=aarch64-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld", source, "-o"];
    assert!(Command::new(clang).args(flags).arg(&path).status().unwrap().success());
    let mut program = Program::read(&path);

    // Stepping singly, the emulator takes a signal between any two instructions.
    let mut emulator = Command::new(qemu);
    emulator
        .arg(&path)
        .env("QEMU_SINGLESTEP", "1")
        .env("QEMU_ONE_INSN_PER_TB", "1")
        .env("PADDING", " ".repeat(512));
    let mut emulator = emulator.stdout(Stdio::piped()).spawn().unwrap();
    let mut samples = emulator.stdout.take().unwrap();

    let mut unseen: BTreeSet<u64> =
        program.functions[1..].iter().flat_map(|range| range.clone().step_by(4)).collect();
    let (mut walker, mut frames) = (Walker::default(), Vec::new());
    for _ in 0..MAX_SAMPLES {
        let mut sample = [0; REGISTERS * 8 + 512];
        samples.read_exact(&mut sample).unwrap();
        let (registers, bytes) = sample.split_at(REGISTERS * 8);
        let register = |number: u64| Some(u64::from_le_bytes(registers.as_chunks().0[number as usize]));
        let (pc, registers) = (register(32).unwrap(), Registers::from_perf(Architecture::Aarch64, register));

        let stack = UserStack { registers: registers.as_ref(), bytes, chain: &[], chain_is_cut: false };
        let ending = walker.walk(&stack, &mut program, &mut frames);
        let expected: Vec<_> = (0..=frames[0]).rev().collect();
        assert!(
            matches!(ending, Ending::Root(_)) && frames == expected,
            "at {pc:#x}: {ending:?} after {frames:?}"
        );
        unseen.remove(&pc);
        if unseen.is_empty() {
            break;
        }
    }
    drop(samples);
    emulator.wait().unwrap();
    assert!(unseen.is_empty(), "no sample fell on {unseen:x?}");
}
