//! Gives managed frames, precompiled or not, the lines of their assemblies' portable PDBs.

use std::collections::BTreeMap;

use perfbridge_trace::{Frame, FrameId, IlLocation, Location, Module, ModuleId, Symbol, Trace};

use super::importer::Importer;
use super::with_modules;
use crate::dotnet::{PortablePdb, il_offset};
use crate::module_symbols::Line;
use crate::search::Search;
use crate::{Effort, ModuleFinder, bundle, parallel};

pub(super) fn add(trace: &mut Trace, finder: &dyn ModuleFinder, effort: Effort) {
    add_jit_il_offsets(trace);
    let jobs = with_modules(trace, il_without_lines(trace));
    let hosts = bundle::Hosts::among(trace.modules.rows());
    parallel::in_order(
        &jobs,
        effort.threads,
        |(_, module, frames)| IlLines::find(module, &hosts, frames, finder),
        |(id, _, frames), lines| lines.import(trace, *id, frames),
    );
}

/// The map overrules an offset that an archive has stored, and with it the line.
fn add_jit_il_offsets(trace: &mut Trace) {
    for (id, frame) in trace.frames.iter() {
        let Frame::Jit { code, offset } = *frame else { continue };
        let code = &trace.code[code];
        let Some(token) = code.token.filter(|_| !code.il_map.is_empty()) else { continue };
        let il = il_offset(&code.il_map, offset).map(|offset| IlLocation { token, offset });
        if il != trace.symbols.locations(id).first().and_then(|location| location.il) {
            trace.symbols.set(id, Symbol::Known([Location { il, ..Location::new(code.function) }].into()));
        }
    }
}

fn il_without_lines(trace: &Trace) -> BTreeMap<ModuleId, Vec<(FrameId, Location)>> {
    let mut assemblies = BTreeMap::<_, Vec<_>>::new();
    for (frame, _) in trace.frames.iter() {
        if let [location @ Location { il: Some(_), source: None, .. }] = *trace.symbols.locations(frame)
            && let Some(assembly) = location.assembly.or(trace.frame_module(frame))
        {
            assemblies.entry(assembly).or_default().push((frame, location));
        }
    }
    assemblies
}

/// What one assembly's portable PDB says.
struct IlLines {
    module: Module,
    /// One for each frame that was asked about, or none without a PDB.
    lines: Vec<Option<Line>>,
}

impl IlLines {
    fn find(
        module: &Module,
        hosts: &bundle::Hosts,
        frames: &[(FrameId, Location)],
        finder: &dyn ModuleFinder,
    ) -> Self {
        let mut search = Search::new(module, finder);
        let pdb = PortablePdb::find(&mut search).or_else(|| {
            hosts.possible_paths(module).find_map(|path| {
                PortablePdb::find(&mut Search::new(&Module { path, ..module.clone() }, finder))
            })
        });
        let lines = pdb.map(|mut pdb| frames.iter().map(|(_, location)| pdb.line(location.il?)).collect());
        Self { module: search.module, lines: lines.unwrap_or_default() }
    }

    fn import(self, trace: &mut Trace, id: ModuleId, frames: &[(FrameId, Location)]) {
        trace.modules[id] = self.module;
        let mut importer = Importer::default();
        for (&(frame, location), line) in frames.iter().zip(self.lines) {
            let source = line.map(|line| importer.line(trace, line));
            trace.symbols.set(frame, Symbol::Known([Location { source, ..location }].into()));
        }
    }
}
