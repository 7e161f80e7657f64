//! The functions of `.symtab` or `.dynsym`. Their names stay in the file until they are asked for.

use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{Endianness, Pod};

use super::headers::{Elf, Section};
use crate::blocks::Blocks;
use crate::{demangle, file};

/// How many symbols before an address are tried: its function's aliases, and labels within the function.
const MAX_LOOK_BACK: usize = 64;
const ROWS_PER_READ: u64 = 4096;

/// Where Native AOT puts methods. Each has a symbol, but not every compiler version gives it a size.
const MANAGED_CODE: [&str; 2] = ["__managedcode", "__unbox"];

pub(super) struct SymbolTable {
    /// By address.
    functions: Vec<Function>,
    names: Blocks,
}

struct Function {
    address: u64,
    size: u32,
    name: u32,
    is_local: bool,
    ends_at_next: bool,
}

impl SymbolTable {
    /// `None` if there is no such table, or no function in it.
    pub(super) fn read(elf: &Elf, name: &str) -> Option<Self> {
        let table = elf.section(name)?;
        let mut functions = if elf.is_64_bit {
            functions::<Sym64<Endianness>>(elf, table)
        } else {
            functions::<Sym32<Endianness>>(elf, table)
        }?;
        functions.sort_unstable_by_key(|function| function.address);
        functions.shrink_to_fit();
        (!functions.is_empty()).then_some(Self { functions, names: names(elf, table)? })
    }

    /// The function whose extent holds `address`. Among aliases, the one that a programmer would call.
    pub(super) fn name_at(&self, address: u64) -> Option<String> {
        let before =
            &self.functions[..self.functions.partition_point(|function| function.address <= address)];
        let nearest = before.last()?.address;
        let mut covering = before
            .iter()
            .rev()
            .take(MAX_LOOK_BACK)
            .filter(|function| {
                address - function.address < function.size.into()
                    && (!function.ends_at_next || function.address == nearest)
            })
            .peekable();
        let innermost = covering.peek()?.address;
        let aliases = covering.take_while(|function| function.address == innermost).filter_map(|function| {
            let name = demangle::itanium(&self.names.text(function.name.into())?);
            let underscores = name.len() - name.trim_start_matches('_').len();
            (!name.is_empty()).then_some((underscores, function.is_local, name.len(), name))
        });
        aliases.min().map(|(.., name)| name)
    }
}

/// The string table of a symbol table.
pub(super) fn names(elf: &Elf, table: &Section) -> Option<Blocks> {
    let strings = elf.sections.get(table.link)?;
    Some(Blocks::new(file::slice(&elf.file, strings.offset, strings.size)?))
}

/// Reads a table a piece at a time.
pub(super) fn for_each_row<T: Pod>(elf: &Elf, table: &Section, mut visit: impl FnMut(&T)) -> Option<()> {
    let piece = ROWS_PER_READ * size_of::<T>() as u64;
    for start in (0..table.size).step_by(piece as usize) {
        let rows =
            file::read(&elf.file, table.offset.checked_add(start)?, piece.min(table.size - start), "table")
                .ok()?;
        object::slice_from_all_bytes::<T>(&rows).ok()?.iter().for_each(&mut visit);
    }
    Some(())
}

fn functions<S: Sym<Endian = Endianness>>(elf: &Elf, table: &Section) -> Option<Vec<Function>> {
    let mut functions = Vec::new();
    for_each_row(elf, table, |symbol: &S| functions.extend(function(elf, table, symbol)))?;
    Some(functions)
}

fn function<S: Sym<Endian = Endianness>>(elf: &Elf, table: &Section, symbol: &S) -> Option<Function> {
    let section =
        elf.sections.get(usize::from(symbol.st_shndx(elf.endian).0)).filter(|section| section.is_code)?;
    if !matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE) {
        return None;
    }
    let mut address: u64 = symbol.st_value(elf.endian).into();
    if elf.machine == elf::EM_ARM {
        address &= !1; // The lowest bit only selects the Thumb instruction set.
    }
    let size: u64 = symbol.st_size(elf.endian).into();
    let is_local = symbol.st_bind() == elf::STB_LOCAL;
    let is_label = is_local && symbol.st_type() == elf::STT_NOTYPE;
    let ends_at_next =
        size == 0 && !is_label && table.name == ".symtab" && MANAGED_CODE.contains(&section.name.as_str());
    let size =
        if ends_at_next { section.address.checked_add(section.size)?.checked_sub(address)? } else { size };
    let size = u32::try_from(size).ok().filter(|&size| size > 0)?;
    Some(Function { address, size, name: symbol.st_name(elf.endian), is_local, ends_at_next })
}
