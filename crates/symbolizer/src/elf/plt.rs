//! Names the procedure linkage table's entries, as `memcpy@plt`, by the slot that each jumps through.

use object::Endianness;
use object::elf::{self, Rela64, Sym64};
use object::read::elf::Rela;
use rustc_hash::FxHashMap;

use super::headers::Elf;
use super::symbol_table::{for_each_row, names};
use crate::bytes::Bytes;
use crate::{demangle, file};

pub(super) struct Plt {
    elf: Elf,
    /// By the slot's address. Read when an address first falls into the table.
    slots: Option<FxHashMap<u64, Target>>,
}

#[derive(Clone, Copy)]
enum Target {
    /// A row of `.dynsym`.
    Symbol(u32),
    /// Whatever the function at this address chooses for the processor.
    ChosenBy(u64),
}

impl Plt {
    pub(super) fn new(elf: Elf) -> Self {
        Self { elf, slots: None }
    }

    pub(super) fn name_at(
        &mut self,
        address: u64,
        function_at: impl Fn(u64) -> Option<String>,
    ) -> Option<String> {
        let slot = self.slot(address)?;
        let name = match *self.slots.get_or_insert_with(|| slots(&self.elf)).get(&slot)? {
            Target::Symbol(row) => self.symbol_name(row),
            Target::ChosenBy(resolver) => function_at(resolver),
        };
        name.map(|name| format!("{name}@plt"))
    }

    fn slot(&self, address: u64) -> Option<u64> {
        let mut tables =
            [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| self.elf.section(name));
        let table = tables.find(|table| table.contains(address))?;
        let entry_size = match table.entry_size {
            size @ (8 | 16) => size,
            _ if table.name == ".plt.got" => 8,
            _ => 16,
        };
        let within = (address - table.address) / entry_size * entry_size;
        let code = file::read(&self.elf.file, table.offset.checked_add(within)?, entry_size, "PLT").ok()?;
        match self.elf.machine {
            elf::EM_X86_64 => x64_slot(&code, table.address + within),
            elf::EM_AARCH64 => arm64_slot(&code, table.address + within),
            _ => None,
        }
    }

    fn symbol_name(&self, row: u32) -> Option<String> {
        let table = self.elf.section(".dynsym")?;
        let offset = table.offset.checked_add(u64::from(row) * size_of::<Sym64<Endianness>>() as u64)?;
        let name = Bytes(&file::read(&self.elf.file, offset, 4, "symbol").ok()?).u32()?;
        Some(demangle::itanium(&names(&self.elf, table)?.text(name.into())?))
    }
}

/// `jmp *SLOT(%rip)`, perhaps after `endbr64` and a `bnd` prefix.
fn x64_slot(code: &[u8], entry: u64) -> Option<u64> {
    let rest = code.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(code);
    let mut rest = Bytes(rest.strip_prefix(b"\xf2").unwrap_or(rest).strip_prefix(b"\xff\x25")?);
    let displacement = i32::from_le_bytes(rest.array()?);
    entry.checked_add((code.len() - rest.0.len()) as u64)?.checked_add_signed(displacement.into())
}

/// `adrp x16, PAGE`, `ldr x17, [x16, OFFSET]`, `add`, `br x17`.
fn arm64_slot(code: &[u8], entry: u64) -> Option<u64> {
    let mut code = Bytes(code);
    let (adrp, ldr, _add, branch) = (code.u32()?, code.u32()?, code.u32()?, code.u32()?);
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 || branch != 0xd61f_0220 {
        return None;
    }
    let pages = (((adrp >> 5 & 0x7ffff) << 2 | adrp >> 29 & 3) << 11) as i32 >> 11;
    (entry & !0xfff).checked_add_signed((i64::from(pages) << 12) + i64::from(ldr >> 10 & 0xfff) * 8)
}

fn slots(elf: &Elf) -> FxHashMap<u64, Target> {
    let mut slots = FxHashMap::default();
    for table in [".rela.dyn", ".rela.plt"].into_iter().filter_map(|name| elf.section(name)) {
        for_each_row(elf, table, |row: &Rela64<Endianness>| {
            let target = match row.r_type(elf.endian, false) {
                elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT | elf::R_AARCH64_JUMP_SLOT => {
                    Target::Symbol(row.r_sym(elf.endian, false))
                }
                elf::R_X86_64_IRELATIVE | elf::R_AARCH64_IRELATIVE => {
                    Target::ChosenBy(row.r_addend(elf.endian) as u64)
                }
                _ => return,
            };
            slots.insert(row.r_offset(elf.endian), target);
        });
    }
    slots
}
