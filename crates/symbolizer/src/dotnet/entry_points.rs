//! Which method each runtime function of a ReadyToRun image starts.

use std::collections::BTreeSet;

use super::header::{HOT_COLD_MAP, Header, INSTANCE_ENTRY_POINTS, METHOD_ENTRY_POINTS};
use super::instance::{Instance, MAX_SIGNATURE, OWN_MODULE};
use super::native_format::{self, Array};
use crate::Error;
use crate::bytes::Bytes;
use crate::error::OrDamaged;
use crate::pe::Pe;

/// How many funclets one method may have.
const MAX_FUNCLETS: usize = 16 << 10;

/// What starts at a runtime function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// A row of `MethodDef`, in the module with this index.
    Method { module: u16, row: u32 },
    /// The method whose signature lies at this offset among the instance entry points.
    Instance(u32),
    /// The rarely run part of the method that starts at this runtime function.
    ColdPart(u32),
    /// A handler or filter of whatever comes before it.
    Funclet,
}

pub(super) struct EntryPoints {
    /// One for each runtime function.
    pub(super) entries: Vec<Entry>,
    /// The indexes of the modules that the names draw on.
    pub(super) modules: BTreeSet<u32>,
}

impl EntryPoints {
    pub(super) fn read(pe: &Pe, header: &Header, functions: usize) -> Result<Self, Error> {
        let mut this = Self { entries: vec![Entry::Funclet; functions], modules: BTreeSet::new() };
        if functions == 0 {
            return Ok(this);
        }
        let instances = header.sections.read(pe, INSTANCE_ENTRY_POINTS)?;
        if !instances.is_empty() {
            this.add_instances(&instances).or_damaged("table of generic methods")?;
        }
        drop(instances);

        // Components that shared one table would multiply the work.
        let mut unread = pe.file.size();
        let components = (header.first_manifest_index(0)..)
            .zip(header.components.iter().map(|component| &component.sections));
        for (module, sections) in components.chain([(OWN_MODULE, &header.sections)]) {
            let table = sections.read(pe, METHOD_ENTRY_POINTS)?;
            unread = unread.checked_sub(table.len() as u64).or_damaged("list of assemblies")?;
            if !table.is_empty() {
                this.add_methods(&table, module).or_damaged("table of methods")?;
            }
        }

        for pair in header.sections.read(pe, HOT_COLD_MAP)?.chunks(8) {
            let mut pair = Bytes(pair);
            let (cold, hot) = pair.u32().zip(pair.u32()).or_damaged("hot/cold map")?;
            *this.entries.get_mut(cold as usize).or_damaged("hot/cold map")? = Entry::ColdPart(hot);
        }
        Ok(this)
    }

    /// An entry point's lowest bits say whether fixups follow.
    fn set(&mut self, entry_point: u32, entry: Entry) -> Option<()> {
        let function = entry_point >> if entry_point & 1 != 0 { 2 } else { 1 };
        *self.entries.get_mut(function as usize)? = entry;
        Some(())
    }

    fn add_methods(&mut self, table: &[u8], module: u32) -> Option<()> {
        let array = Array::parse(|offset| native_format::window(table, offset))?;
        self.modules.insert(module);
        let module = u16::try_from(module).ok()?;
        array.try_for_each(&mut |index, offset| {
            let entry_point = native_format::unsigned(&mut Bytes::at(table, offset as usize)?)?;
            self.set(entry_point, Entry::Method { module, row: index + 1 })
        })
    }

    /// One unreadable signature spoils the table: its code would pass for a funclet of the method before it.
    fn add_instances(&mut self, table: &[u8]) -> Option<()> {
        for offset in native_format::hash_table_values(table)? {
            let rest = table.get(offset as usize..)?;
            let mut bytes = Bytes(&rest[..rest.len().min(MAX_SIGNATURE)]);
            Instance::parse(&mut bytes, &mut |module| _ = self.modules.insert(module))?;
            self.set(native_format::unsigned(&mut bytes)?, Entry::Instance(offset))?;
        }
        Some(())
    }

    /// The function at which the method of `function` starts, and whether `function` lies in its cold part.
    pub(super) fn method_of(&self, function: usize) -> Option<(usize, bool)> {
        let before = self.entries.get(..=function)?;
        let start =
            function - before.iter().rev().take(MAX_FUNCLETS).position(|&entry| entry != Entry::Funclet)?;
        Some(if let Entry::ColdPart(hot) = before[start] { (hot as usize, true) } else { (start, false) })
    }
}
