//! The exported functions whose bounds the exception table gives.

use std::ops::Range;

use object::pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION;
use perfbridge_trace::Unknown;
use rustc_hash::FxHashMap;

use crate::demangle;
use crate::module_symbols::{Answer, Place, Resolver};
use crate::pe::Pe;

/// By RVA.
pub(super) struct Exports(Vec<(Range<u32>, String)>);

impl Exports {
    /// `None` if there are no such functions, as in every 32-bit image.
    pub(super) fn read(pe: &Pe) -> Option<Self> {
        let table = pe.read(pe.directory(IMAGE_DIRECTORY_ENTRY_EXCEPTION)?, "exception table").ok()?;
        // Of several names for one function, the alphabetically first is kept.
        let mut names: FxHashMap<_, _> = pe.exports()?.into_iter().rev().collect();
        let named = |bounds: Range<u32>| names.remove(&bounds.start).map(|name| (bounds, name));
        let functions: Vec<_> = pe.function_bounds(&table).ok()?.into_iter().filter_map(named).collect();
        (!functions.is_empty()).then_some(Self(functions))
    }
}

impl Resolver for Exports {
    fn resolve(&mut self, address: u64) -> Answer {
        let before = &self.0[..self.0.partition_point(|(bounds, _)| u64::from(bounds.start) <= address)];
        let (_, name) =
            before.last().filter(|(bounds, _)| address < bounds.end.into()).ok_or(Unknown::NoSymbol)?;
        Ok(vec![Place::new(demangle::microsoft(name))])
    }
}
