//! Follows any row, with every register and DWARF expression. It is exact, and too slow for all frames.

use gimli::{CfaRule, EvaluationResult, Location, RegisterRule, UnwindContext, UnwindExpression, Value};

use super::CallFrameTable;
use crate::stack::{StackCopy, Stuck};
use crate::{CodeAddress, Registers};

/// The expressions in real tables have fewer than ten operations.
const MAX_OPERATIONS: u32 = 100;

/// x86-64 code may keep this many bytes below the stack pointer, where the kernel's copy does not reach.
const RED_ZONE: u64 = 128;

/// The frames that [`Frame::entry_stack_pointer`] looks through are smaller.
const LARGEST_ALIGNED_FRAME: u64 = 4096;

impl CallFrameTable {
    /// Moves `registers` to the caller of the frame at `address`, restoring all that the table describes.
    pub(crate) fn step_general(
        &self,
        address: u64,
        registers: &mut Registers,
        stack: StackCopy<'_>,
    ) -> Result<CodeAddress, Stuck> {
        let entry = self.entry(address).ok_or(Stuck::Invalid)?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&self.section(), &self.bases, &mut context, address);
        let row = row.map_err(|_| Stuck::Invalid)?;
        let frame = Frame { table: self, address, encoding: entry.cie().encoding(), registers, stack };

        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                frame.register(register.0)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => frame.evaluate(*expression, None)?,
        };
        let architecture = registers.architecture;
        let mut caller = registers.clone();
        let mut return_address = registers.get(architecture.return_address()).ok_or(Stuck::UnknownRegister);
        caller.set(architecture.stack_pointer(), Some(cfa));
        for (register, rule) in row.registers() {
            let value = frame.restore(register.0, rule, cfa);
            if register.0 == architecture.return_address() {
                return_address = value;
            }
            caller.set(register.0, value.ok());
        }
        caller.ip = architecture.strip(return_address?);
        *registers = caller;
        Ok(if entry.is_signal_trampoline() { CodeAddress::Instruction } else { CodeAddress::Return }(
            registers.ip,
        ))
    }
}

struct Frame<'a> {
    table: &'a CallFrameTable,
    /// Where `registers.ip` is in the file.
    address: u64,
    encoding: gimli::Encoding,
    registers: &'a Registers,
    stack: StackCopy<'a>,
}

impl Frame<'_> {
    fn register(&self, register: u16) -> Result<u64, Stuck> {
        // On x86-64 the return address's column doubles as `rip`, which the PLT's expression reads.
        let is_ip = register == self.registers.architecture.return_address();
        self.registers.get(register).or(is_ip.then_some(self.registers.ip)).ok_or(Stuck::UnknownRegister)
    }

    fn restore(&self, register: u16, rule: &RegisterRule<usize>, cfa: u64) -> Result<u64, Stuck> {
        match rule {
            RegisterRule::SameValue => self.register(register),
            // An epilog has popped it already, though the table still points below the stack pointer.
            RegisterRule::Offset(offset) if cfa.wrapping_add_signed(*offset) < self.stack.base => {
                self.register(register)
            }
            RegisterRule::Offset(offset) => self.stack.word(cfa.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => self.register(other.0),
            RegisterRule::Expression(expression) => self.stack.word(self.evaluate(*expression, Some(cfa))?),
            RegisterRule::ValExpression(expression) => self.evaluate(*expression, Some(cfa)),
            _ => Err(Stuck::Invalid),
        }
    }

    /// OpenSSL's SHA code aligns its frame, and its table finds the stack pointer that it was entered with in the
    /// red zone. The frame itself holds that value too: the one word that points at a return address just above.
    fn entry_stack_pointer(&self) -> Result<u64, Stuck> {
        let bias = self.registers.ip.wrapping_sub(self.address);
        let returns_into_this_file = |slot| {
            let caller = self.stack.word(slot).map(|address| address.wrapping_sub(bias).wrapping_sub(1));
            caller.is_ok_and(|caller| self.table.entry(caller).is_some())
        };
        let slots = (0..LARGEST_ALIGNED_FRAME).step_by(8).map(|offset| self.stack.base.wrapping_add(offset));
        let mut words = slots.map_while(|slot| Some((slot, self.stack.word(slot).ok()?)));
        let found = words.find(|&(slot, value)| {
            (8..LARGEST_ALIGNED_FRAME).contains(&value.wrapping_sub(slot))
                && value % 16 == 8
                && returns_into_this_file(value)
        });
        found.map(|(_, value)| value).ok_or(Stuck::Invalid)
    }

    fn evaluate(&self, expression: UnwindExpression<usize>, cfa: Option<u64>) -> Result<u64, Stuck> {
        let expression = expression.get(&self.table.section()).map_err(|_| Stuck::Invalid)?;
        let mut evaluation = expression.evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| Stuck::Invalid)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.register(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. }
                    if cfa.is_none() && (1..=RED_ZONE).contains(&self.stack.base.wrapping_sub(address)) =>
                {
                    evaluation.resume_with_memory(Value::Generic(self.entry_stack_pointer()?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.stack.word(address)?))
                }
                _ => return Err(Stuck::Invalid),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Stuck::Invalid),
        }
    }
}
