//! The PDBs that NGEN writes: public symbols only, without sizes or section headers.

use std::ops::Range;

use pdb_addr2line::pdb::{FallibleIterator, SymbolData};
use perfbridge_trace::Unknown;

use super::Pdb;
use crate::Error;
use crate::error::OrDamaged;
use crate::module_symbols::{Answer, Place, Resolver};

const SECTION_ALIGNMENT: u32 = 0x1000;

pub(super) struct NgenPdb {
    /// By RVA. Every method has a symbol, so each reaches to the next, or to the end of its section.
    methods: Vec<(Range<u32>, Box<str>)>,
}

impl NgenPdb {
    pub(super) fn read(mut pdb: Pdb, image_size: Option<u32>) -> Result<Self, Error> {
        let sections = sections(&mut pdb).or_damaged("section map")?;
        // The layout is inferred, so it has to come out at the size that the image really had.
        let end = sections.last().and_then(|last| last.end.checked_next_multiple_of(SECTION_ALIGNMENT));
        if image_size.is_some() && end != image_size {
            return Err(Error::NotA("laid out like the image"));
        }

        let table = pdb.global_symbols().or_damaged("symbol table")?;
        let mut symbols = table.iter();
        let mut methods = Vec::new();
        while let Some(symbol) = symbols.next().or_damaged("symbol table")? {
            if let Ok(SymbolData::Public(public)) = symbol.parse()
                && let Some(section) =
                    usize::from(public.offset.section).checked_sub(1).and_then(|index| sections.get(index))
                && let Some(start) = section.start.checked_add(public.offset.offset)
            {
                methods.push((start..section.end, method_name(&public.name.to_string()).into()));
            }
        }
        methods.sort_by_key(|(bounds, _)| bounds.start);
        Ok(Self { methods })
    }
}

/// Sections follow each other from the second page on, each starting a page.
fn sections(pdb: &mut Pdb) -> Option<Vec<Range<u32>>> {
    let mut next = SECTION_ALIGNMENT;
    let bounds = |size: u32| {
        let bounds = next..next.checked_add(size)?;
        next = bounds.end.checked_next_multiple_of(SECTION_ALIGNMENT)?;
        Some(bounds)
    };
    pdb.sections().ok()??.iter().map(|section| section.virtual_size).map(bounds).collect()
}

/// A method has one name for its hot and cold parts, and none of the `$#assembly#token` that may follow.
fn method_name(symbol: &str) -> &str {
    let name = symbol.strip_prefix("[COLD] ").unwrap_or(symbol);
    name.split_once("$#").map_or(name, |(name, _)| name)
}

impl Resolver for NgenPdb {
    fn resolve(&mut self, address: u64) -> Answer {
        let before =
            &self.methods[..self.methods.partition_point(|(bounds, _)| u64::from(bounds.start) <= address)];
        let (_, name) =
            before.last().filter(|(bounds, _)| address < bounds.end.into()).ok_or(Unknown::NoSymbol)?;
        Ok(vec![Place::new(name.to_string())])
    }
}
