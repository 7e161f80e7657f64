//! Names ReadyToRun code from the image's own tables and metadata.

use std::sync::Arc;

use perfbridge_trace::{IlLocation, Module, Unknown};

use super::assemblies::Assemblies;
use super::debug_info::{DebugInfo, il_offset};
use super::entry_points::{Entry, EntryPoints};
use super::functions::Bounds;
use super::header::{CALL_THUNKS, Header, INSTANCE_ENTRY_POINTS};
use super::instance::{Instance, MAX_SIGNATURE};
use super::schema::METHOD_DEF;
use super::signature::Dialect;
use crate::bytes::Bytes;
use crate::module_symbols::{Answer, Place, Resolver};
use crate::pe::{Directory, Pe};
use crate::search::Search;
use crate::{Detail, Error, SharedFile, file};

pub(super) struct ReadyToRunSymbols {
    bounds: Bounds,
    entry_points: EntryPoints,
    thunks: Directory,
    dialect: Dialect,
    instances: Option<SharedFile>,
    assemblies: Assemblies,
    debug_info: Option<DebugInfo>,
    /// The method that was named last, since its other addresses tend to follow.
    last: Option<Method>,
}

struct Method {
    /// The runtime function at which it starts.
    start: usize,
    name: String,
    token: Option<u32>,
    assembly: Option<Arc<Module>>,
}

impl ReadyToRunSymbols {
    pub(super) fn open(pe: &Pe, search: &mut Search<'_>, detail: Detail) -> Result<Self, Error> {
        let header = Header::parse(pe)?;
        let bounds = Bounds::read(pe, &header)?;
        let entry_points = EntryPoints::read(pe, &header, bounds.len())?;
        Ok(Self {
            assemblies: Assemblies::find(pe, &header, &entry_points.modules, search)?,
            thunks: header.sections.get(CALL_THUNKS).unwrap_or_default(),
            instances: header.sections.get(INSTANCE_ENTRY_POINTS).and_then(|section| pe.slice(section)),
            debug_info: if detail == Detail::Lines { DebugInfo::open(pe, &header) } else { None },
            bounds,
            entry_points,
            dialect: Dialect::of_format(header.version.0),
            last: None,
        })
    }

    fn method(&self, start: usize) -> Option<Method> {
        let signature;
        let instance = match *self.entry_points.entries.get(start)? {
            Entry::Method { module, row } => Instance::plain(module.into(), row),
            Entry::Instance(offset) => {
                let table = self.instances.as_ref()?;
                let size = table.size().checked_sub(offset.into())?.min(MAX_SIGNATURE as u64);
                signature = file::read(table, offset.into(), size, "signature").ok()?;
                Instance::parse(&mut Bytes(&signature), &mut |_| {})?
            }
            Entry::ColdPart(_) | Entry::Funclet => return None,
        };
        Some(Method {
            start,
            name: instance.name(self.dialect, &|module| Some(&self.assemblies.get(module)?.metadata))?,
            token: (instance.token.table == METHOD_DEF)
                .then_some(u32::from(METHOD_DEF) << 24 | instance.token.row),
            assembly: self.assemblies.get(instance.module)?.module.clone(),
        })
    }

    fn place(&mut self, function: usize, rva: u32) -> Option<Place> {
        let (start, is_cold) = self.entry_points.method_of(function)?;
        if self.last.as_ref().is_none_or(|last| last.start != start) {
            self.last = self.method(start);
        }
        let method = self.last.as_ref()?;
        let il = self.debug_info.as_ref().filter(|_| !is_cold).and_then(|debug_info| {
            let offset = il_offset(&debug_info.il_map(start)?, rva - self.bounds.start(start)?)?;
            Some(IlLocation { token: method.token?, offset })
        });
        Some(Place { il, assembly: method.assembly.clone(), ..Place::new(method.name.clone()) })
    }
}

impl Resolver for ReadyToRunSymbols {
    fn resolve(&mut self, address: u64) -> Answer {
        let rva = u32::try_from(address).map_err(|_| Unknown::NoSymbol)?;
        if self.thunks.contains(rva) {
            return Err(Unknown::Stub);
        }
        let function = self.bounds.function_at(rva).ok_or(Unknown::NoSymbol)?;
        self.place(function, rva).map(|place| vec![place]).ok_or(Unknown::NoSymbol)
    }
}
