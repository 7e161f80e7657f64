//! Follows the rules from the sampled instruction to the thread's root.

use crate::cfi::Row;
use crate::rule::{Frameless, Linked, Step};
use crate::stack::{StackCopy, Stuck};
use crate::{Architecture, Registers, Rule, asleep, x86_64};

/// A copy of 64 KiB and the kernel's longest chain together hold fewer.
const MAX_FRAMES: usize = 16_384;

/// The registers that an x86-64 prolog pushes, and a little padding, take fewer bytes.
const MAX_PUSHED: usize = 80;

/// Where a frame's code stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CodeAddress {
    /// At an instruction that was interrupted.
    Instruction(u64),
    /// After a call.
    Return(u64),
}

impl CodeAddress {
    /// The address of the next instruction to run.
    pub fn value(self) -> u64 {
        let (Self::Instruction(address) | Self::Return(address)) = self;
        address
    }

    /// An address inside the current instruction: after a call, the next may belong to another function.
    pub fn for_lookup(self) -> u64 {
        match self {
            Self::Instruction(address) => address,
            Self::Return(address) => address.saturating_sub(1),
        }
    }
}

/// What is known of one code address.
#[derive(Clone, Debug)]
pub struct Site<F> {
    /// What the walk records for it.
    pub frame: F,
    /// How to get to its caller.
    pub rule: Rule,
    /// It lies where threads start, such as the C library, so a chain that ends here is whole.
    pub starts_threads: bool,
}

/// The code of the process whose stack is walked.
pub trait Code {
    /// What a walk records for each frame.
    type Frame: Copy;

    /// `None` if `address` is not in executable memory.
    fn site(&mut self, address: CodeAddress) -> Option<&Site<Self::Frame>>;

    /// The eight bytes of code before `address`, if it is in executable memory that can be read.
    fn bytes_before(&mut self, address: u64) -> Option<[u8; 8]>;
}

/// What one sample holds of a thread's user-mode stack.
#[derive(Clone, Copy, Debug)]
pub struct UserStack<'a> {
    /// The registers, if they were sampled.
    pub registers: Option<&'a Registers>,
    /// The memory from the stack pointer up. Without any, only the chain is followed.
    pub bytes: &'a [u8],
    /// The kernel's frame-pointer walk: the instruction pointer, then return addresses.
    pub chain: &'a [u64],
    /// The kernel stopped that walk at its limit.
    pub chain_is_cut: bool,
}

impl UserStack<'_> {
    /// Whether the innermost frame is no bigger than that of a runtime stub, as far as the stack tells.
    pub fn may_be_in_stub(&self, code: &mut impl Code) -> bool {
        let registers = self.registers.filter(|registers| registers.architecture == Architecture::X86_64);
        registers.is_none_or(|registers| {
            stub_frame(registers, StackCopy { base: registers.sp(), bytes: self.bytes }, code) != Ok(None)
        })
    }
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// At the thread's first frame, which lies this many bytes above the stack pointer.
    Root(u64),
    /// Where the frame-pointer chain ends, in code that starts threads. That code's own callers are missing.
    ChainEnd,
    /// The stack is deeper than the copy, and the chain could not supply all the rest.
    Truncated,
    /// A frame could not be left.
    Broken,
}

impl UserStack<'_> {
    /// Replaces `frames` with its own, leaf first.
    pub fn walk<C: Code>(&self, code: &mut C, frames: &mut Vec<C::Frame>) -> Ending {
        frames.clear();
        let Some(registers) = self.registers.filter(|_| !self.bytes.is_empty()) else {
            let addresses = self.chain.iter().enumerate().map(|(index, &address)| match index {
                0 => CodeAddress::Instruction(address),
                _ => CodeAddress::Return(Architecture::Aarch64.strip(address)),
            });
            return follow_chain(addresses, self.chain_is_cut, code, frames).0;
        };
        let copy = StackCopy { base: registers.sp(), bytes: self.bytes };
        copy.warm_cache();
        let completed = asleep::with_frame_pointer(registers, copy, code);
        let registers = completed.as_ref().unwrap_or(registers);
        let mut walk = Walk { registers: registers.clone(), copy, restores_all: false };
        let mut result = walk.run(code, frames);
        if result == Err(Stuck::UnknownRegister) {
            frames.clear();
            walk = Walk { registers: registers.clone(), restores_all: true, ..walk };
            result = walk.run(code, frames);
        }
        match result {
            Ok(()) => Ending::Root(walk.registers.sp().saturating_sub(copy.base)),
            Err(Stuck::BeyondCopy) => walk.continue_along_chain(registers.fp(), self, code, frames),
            Err(Stuck::UnknownRegister | Stuck::Invalid) => Ending::Broken,
        }
    }
}

/// Appends the frames of a frame-pointer chain. Also says whether one of them hid its caller.
fn follow_chain<C: Code>(
    addresses: impl Iterator<Item = CodeAddress>,
    is_cut: bool,
    code: &mut C,
    frames: &mut Vec<C::Frame>,
) -> (Ending, bool) {
    let (mut ending, mut has_gap, mut hides_caller) = (Ending::Broken, false, false);
    let mut replaced = false;
    for address in addresses {
        let Some(site) = code.site(address) else { return (ending, has_gap) };
        if !std::mem::replace(&mut replaced, matches!(site.rule.0, Step::Replacement(_))) {
            frames.push(site.frame);
        }
        has_gap |= std::mem::replace(&mut hides_caller, !site.rule.keeps_frame_pointer());
        let is_root = site.rule.is_root(site.starts_threads);
        ending = if is_root && frames.len() > 1 { Ending::ChainEnd } else { Ending::Broken };
    }
    (if is_cut { Ending::Truncated } else { ending }, has_gap)
}

/// x86-64: the innermost frame, if a return address lies where a stub would have it.
fn stub_frame(
    registers: &Registers,
    copy: StackCopy<'_>,
    code: &mut impl Code,
) -> Result<Option<Frameless>, Stuck> {
    // One above the frame pointer belongs to a method, which has saved its caller's.
    let below_frame = registers.fp().wrapping_sub(registers.sp());
    for return_address in [0, 8, 16].into_iter().filter(|&offset| u64::from(offset) < below_frame) {
        let candidate = copy.word(registers.sp().wrapping_add(return_address.into()))?;
        if code.bytes_before(candidate).is_some_and(|bytes| x86_64::ends_in_call(&bytes)) {
            return Ok(Some(Frameless { return_address, saved_frame_pointer: None }));
        }
    }
    Ok(None)
}

/// One pass over the copy. When it is stuck, `registers` are still those of the last frame recorded.
struct Walk<'a> {
    registers: Registers,
    copy: StackCopy<'a>,
    /// Take the slow way through every table, because some frame needs a register that a callee saved.
    restores_all: bool,
}

impl Walk<'_> {
    fn run<C: Code>(&mut self, code: &mut C, frames: &mut Vec<C::Frame>) -> Result<(), Stuck> {
        let mut address = CodeAddress::Instruction(self.registers.ip);
        let mut replaced = false;
        while frames.len() < MAX_FRAMES {
            let site = code.site(address).ok_or(Stuck::Invalid)?;
            // The unoptimized frame under a replacement is the same call, and `rbp` has already left it.
            let is_replaced = std::mem::replace(&mut replaced, matches!(site.rule.0, Step::Replacement(_)));
            if !is_replaced {
                frames.push(site.frame);
            }
            let sp = self.registers.sp();
            address = match site.rule.0 {
                Step::FramePointer { fixed: Some(frame), .. } if is_replaced => {
                    self.leave_frameless(frame)?
                }
                _ if is_replaced => return Err(Stuck::Invalid),
                Step::Root | Step::Table { row: Row::Root, .. } => return Ok(()),
                Step::Table { ref table, address: at, row, .. }
                    if row == Row::General || self.restores_all =>
                {
                    table.step_general(at, &mut self.registers, self.copy)?
                }
                Step::Table { ordinary, .. } => {
                    ordinary.step(&mut self.registers, self.copy)?;
                    CodeAddress::Return(self.registers.ip)
                }
                // Start-up code without a table marks the root with a zero frame pointer.
                Step::FramePointer { .. } if self.registers.fp() == 0 && site.starts_threads => return Ok(()),
                Step::FramePointer { to_caller, .. } => self.leave_by_frame_pointer(to_caller)?,
                Step::Replacement(None) => self.leave_by_frame_pointer(16)?,
                Step::Frameless(frame) | Step::Followed(frame) | Step::Replacement(Some(frame)) => {
                    self.leave_frameless(frame)?
                }
                Step::LinkRegister { frame_size } => self.leave_by_link_register(frame_size)?,
                Step::Linked(frame) => self.leave_linked(frame)?,
                Step::Stub => self.leave_stub(code)?,
                Step::Unread => self.leave_unread(code)?,
                Step::Signal => self.leave_signal_frame()?,
            };
            match address {
                CodeAddress::Return(0) => return Ok(()),
                // Only an arm64 leaf may leave the stack pointer alone; only a signal may switch stacks.
                CodeAddress::Return(_) if self.registers.sp() < sp => return Err(Stuck::Invalid),
                _ => {}
            }
        }
        Err(Stuck::Invalid)
    }

    fn return_to(&mut self, ip: u64, sp: u64, fp: u64) -> CodeAddress {
        self.registers.return_to(ip, sp, fp);
        CodeAddress::Return(self.registers.ip)
    }

    fn above_sp(&self, offset: u32) -> u64 {
        self.registers.sp().wrapping_add(offset.into())
    }

    fn leave_by_frame_pointer(&mut self, to_caller: u32) -> Result<CodeAddress, Stuck> {
        let record =
            Some(self.registers.fp()).filter(|&fp| fp >= self.registers.sp()).ok_or(Stuck::Invalid)?;
        let (fp, ip) = (self.copy.word(record)?, self.copy.word(record.wrapping_add(8))?);
        Ok(self.return_to(ip, record.wrapping_add(to_caller.into()), fp))
    }

    fn leave_frameless(&mut self, frame: Frameless) -> Result<CodeAddress, Stuck> {
        let slot = self.above_sp(frame.return_address);
        let saved = frame.saved_frame_pointer.map(|offset| self.copy.word(self.above_sp(offset)));
        let (ip, fp) = (self.copy.word(slot)?, saved.unwrap_or(Ok(self.registers.fp()))?);
        Ok(self.return_to(ip, slot.wrapping_add(8), fp))
    }

    fn leave_by_link_register(&mut self, frame_size: u32) -> Result<CodeAddress, Stuck> {
        let ip = self.registers.get(Architecture::Aarch64.return_address()).ok_or(Stuck::Invalid)?;
        Ok(self.return_to(ip, self.above_sp(frame_size), self.registers.fp()))
    }

    fn leave_linked(&mut self, frame: Linked) -> Result<CodeAddress, Stuck> {
        let base = if frame.is_from_frame_pointer { self.registers.fp() } else { self.registers.sp() };
        let saved = |slot: Option<u32>| slot.map(|offset| self.copy.word(base.wrapping_add(offset.into())));
        let link = self.registers.get(Architecture::Aarch64.return_address()).ok_or(Stuck::Invalid);
        let ip = saved(frame.saved_link).unwrap_or(link)?;
        let fp = saved(frame.saved_frame_pointer).unwrap_or(Ok(self.registers.fp()))?;
        Ok(self.return_to(ip, base.wrapping_add(frame.size.into()), fp))
    }

    fn leave_stub<C: Code>(&mut self, code: &mut C) -> Result<CodeAddress, Stuck> {
        match stub_frame(&self.registers, self.copy, code)? {
            Some(frame) => self.leave_frameless(frame),
            None => self.leave_by_frame_pointer(16),
        }
    }

    /// Calls keep the stack aligned, so a return address lies 8 past a multiple of 16.
    fn leave_unread<C: Code>(&mut self, code: &mut C) -> Result<CodeAddress, Stuck> {
        let sp = self.registers.sp();
        for slot in (sp | 8..self.registers.fp()).step_by(16).take(MAX_PUSHED / 16) {
            let Ok(candidate) = self.copy.word(slot) else { break };
            let follows_call = code.bytes_before(candidate).map(|bytes| x86_64::ends_in_call(&bytes));
            // A process that has ended has no code left to read.
            if slot == sp
                && follows_call.unwrap_or_else(|| code.site(CodeAddress::Return(candidate)).is_some())
            {
                return self.leave_frameless(Frameless::default());
            }
            // It is the caller of a method that has only pushed registers, or is left over from an earlier call.
            if follows_call == Some(true) {
                return Err(Stuck::Invalid);
            }
        }
        self.leave_by_frame_pointer(16)
    }

    /// Reads the `ucontext` that the kernel pushed.
    fn leave_signal_frame(&mut self) -> Result<CodeAddress, Stuck> {
        let saved = |offset| self.copy.word(self.above_sp(offset));
        let (ip, sp, fp, link) = match self.registers.architecture {
            Architecture::X86_64 => (saved(168)?, saved(160)?, saved(120)?, None),
            Architecture::Aarch64 => (saved(568)?, saved(560)?, saved(544)?, Some(saved(552)?)),
        };
        self.registers.return_to(ip, sp, fp);
        self.registers.set(Architecture::Aarch64.return_address(), link);
        Ok(CodeAddress::Instruction(ip))
    }

    /// Joins the kernel's chain at the frame record that the copy no longer holds.
    fn continue_along_chain<C: Code>(
        &self,
        first_record: u64,
        stack: &UserStack<'_>,
        code: &mut C,
        frames: &mut Vec<C::Frame>,
    ) -> Ending {
        let records = std::iter::successors(Some(first_record), |&record| self.copy.word(record).ok());
        let Some(walked) = records.take(stack.chain.len()).position(|record| record == self.registers.fp())
        else {
            return Ending::Truncated;
        };
        // The last frame is followed again, since it too may hide its caller.
        frames.pop();
        let architecture = self.registers.architecture;
        let last =
            if frames.is_empty() { CodeAddress::Instruction } else { CodeAddress::Return }(self.registers.ip);
        let rest =
            stack.chain[walked + 1..].iter().map(|&address| CodeAddress::Return(architecture.strip(address)));
        match follow_chain(std::iter::once(last).chain(rest), stack.chain_is_cut, code, frames) {
            (Ending::ChainEnd, false) => Ending::ChainEnd,
            _ => Ending::Truncated,
        }
    }
}
