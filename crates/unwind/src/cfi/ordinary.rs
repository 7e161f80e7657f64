//! Follows ordinary rows through framehop, whose types stay in this file.

use std::sync::Arc;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};

use super::{CallFrameTable, Section};
use crate::registers::AARCH64_ADDRESS_MASK;
use crate::stack::{StackCopy, Stuck};
use crate::{Architecture, CodeAddress, Registers};

/// Holds one file at its own addresses, so that it serves every process wherever the file is mapped.
pub(super) enum Unwinder {
    X86_64(UnwinderX86_64<Arc<[u8]>>),
    Aarch64(UnwinderAarch64<Arc<[u8]>>),
}

/// framehop's caches of rows, which tell the files apart.
#[derive(Default)]
pub(crate) struct Caches {
    x86_64: CacheX86_64,
    aarch64: CacheAarch64,
}

impl Unwinder {
    pub(super) fn new(architecture: Architecture, frames: &Section, header: Option<&Section>) -> Self {
        let range =
            |section: &Section| section.address..section.address.saturating_add(section.bytes.len() as u64);
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(range(frames)),
            eh_frame: Some(Arc::clone(&frames.bytes)),
            eh_frame_hdr_svma: header.map(range),
            eh_frame_hdr: header.map(|header| Arc::clone(&header.bytes)),
            ..ExplicitModuleSectionInfo::default()
        };
        let module = Module::new(String::new(), 0..u32::MAX.into(), 0, sections);
        match architecture {
            Architecture::X86_64 => Self::X86_64(holding(module)),
            Architecture::Aarch64 => Self::Aarch64(holding(module)),
        }
    }
}

fn holding<U: framehop::Unwinder + Default>(module: U::Module) -> U {
    let mut unwinder = U::default();
    unwinder.add_module(module);
    unwinder
}

impl CallFrameTable {
    /// Moves `registers` to the caller of the frame at `address`, which is `at` in the process.
    pub(crate) fn step_ordinary(
        &self,
        address: u64,
        at: CodeAddress,
        registers: &mut Registers,
        stack: StackCopy<'_>,
        caches: &mut Caches,
    ) -> Result<(), Stuck> {
        let address = match at {
            CodeAddress::Instruction(_) => FrameAddress::InstructionPointer(address),
            CodeAddress::Return(_) => FrameAddress::from_return_address(address + 1).ok_or(Stuck::Invalid)?,
        };
        let mut why = Stuck::Invalid;
        let mut read = |address| stack.word(address).map_err(|stuck| why = stuck);
        let (result, sp, fp) = match &self.framehop {
            Unwinder::X86_64(unwinder) => {
                let mut frame = UnwindRegsX86_64::new(registers.ip, registers.sp(), registers.fp());
                (
                    unwinder.unwind_frame(address, &mut frame, &mut caches.x86_64, &mut read),
                    frame.sp(),
                    frame.bp(),
                )
            }
            Unwinder::Aarch64(unwinder) => {
                let mask = PtrAuthMask(AARCH64_ADDRESS_MASK);
                let link = registers.get(Architecture::Aarch64.return_address()).unwrap_or(0);
                let mut frame =
                    UnwindRegsAarch64::new_with_ptr_auth_mask(mask, link, registers.sp(), registers.fp());
                (
                    unwinder.unwind_frame(address, &mut frame, &mut caches.aarch64, &mut read),
                    frame.sp(),
                    frame.fp(),
                )
            }
        };
        match result {
            Ok(Some(caller)) => registers.return_to(caller, sp, fp),
            // It stops at a zero frame pointer too, which on arm64 comes one frame before the root.
            Ok(None) => return self.step_general(address.address_for_lookup(), registers, stack).map(drop),
            Err(_) => return Err(why),
        }
        Ok(())
    }
}
