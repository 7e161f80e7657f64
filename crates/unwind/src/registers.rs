//! Registers, by their DWARF numbers.
//!
//! DWARF's are those of each processor's System V ABI, and perf's those of Linux's `uapi/asm/perf_regs.h`.

/// A processor family whose stacks can be walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// arm64.
    Aarch64,
}

impl Architecture {
    /// The one that this program was built for.
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// The `sample_regs_user` mask of the registers that a walk can use.
    pub fn perf_register_mask(self) -> u64 {
        self.perf_registers().fold(1 << self.perf_instruction_pointer(), |mask, (perf, _)| mask | 1 << perf)
    }

    fn perf_instruction_pointer(self) -> u64 {
        match self {
            Self::X86_64 => 8,
            Self::Aarch64 => 32,
        }
    }

    /// Pairs of perf's number and DWARF's.
    fn perf_registers(self) -> impl Iterator<Item = (u64, u16)> {
        const X86_64: [u64; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
        (0..32).map_while(move |dwarf: u16| match self {
            Self::X86_64 => Some((*X86_64.get(usize::from(dwarf))?, dwarf)),
            Self::Aarch64 => Some((dwarf.into(), dwarf)),
        })
    }

    pub(crate) fn stack_pointer(self) -> u16 {
        match self {
            Self::X86_64 => 7,
            Self::Aarch64 => 31,
        }
    }

    pub(crate) fn frame_pointer(self) -> u16 {
        match self {
            Self::X86_64 => 6,
            Self::Aarch64 => 29,
        }
    }

    /// The column of call frame information that holds the return address.
    pub(crate) fn return_address(self) -> u16 {
        match self {
            Self::X86_64 => 16,
            Self::Aarch64 => 30,
        }
    }

    /// Removes the signature that arm64's pointer authentication keeps in the high bits.
    pub(crate) fn strip(self, return_address: u64) -> u64 {
        match self {
            Self::X86_64 => return_address,
            Self::Aarch64 => return_address & AARCH64_ADDRESS_MASK,
        }
    }
}

pub(crate) const AARCH64_ADDRESS_MASK: u64 = (1 << 48) - 1;

/// A thread's registers in one frame. Most are known only in the innermost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registers {
    pub(crate) architecture: Architecture,
    pub(crate) ip: u64,
    values: [u64; 32],
    known: u32,
}

impl Registers {
    /// Reads a sample's registers, given the value for each of perf's register numbers.
    pub fn from_perf(architecture: Architecture, value: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        let ip = value(architecture.perf_instruction_pointer())?;
        let mut registers = Self { architecture, ip, values: [0; 32], known: 0 };
        for (perf, dwarf) in architecture.perf_registers() {
            registers.set(dwarf, value(perf));
        }
        registers.get(architecture.stack_pointer()).is_some().then_some(registers)
    }

    /// The two registers that `/proc` shows of a sleeping thread.
    pub fn of_sleeper(architecture: Architecture, ip: u64, sp: u64) -> Self {
        let mut registers = Self { architecture, ip, values: [0; 32], known: 0 };
        registers.set(architecture.stack_pointer(), Some(sp));
        registers
    }

    /// The instruction pointer.
    pub fn ip(&self) -> u64 {
        self.ip
    }

    /// The stack pointer.
    pub fn sp(&self) -> u64 {
        self.values[usize::from(self.architecture.stack_pointer())]
    }

    pub(crate) fn fp(&self) -> u64 {
        self.values[usize::from(self.architecture.frame_pointer())]
    }

    pub(crate) fn get(&self, register: u16) -> Option<u64> {
        let value = *self.values.get(usize::from(register))?;
        (self.known >> register & 1 == 1).then_some(value)
    }

    pub(crate) fn set(&mut self, register: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    /// Moves to the caller's frame, of which only these three are known.
    pub(crate) fn return_to(&mut self, ip: u64, sp: u64, fp: u64) {
        self.ip = self.architecture.strip(ip);
        self.known = 0;
        self.set(self.architecture.stack_pointer(), Some(sp));
        self.set(self.architecture.frame_pointer(), Some(fp));
    }
}
