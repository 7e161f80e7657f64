//! Moves places into a trace's tables.

use std::sync::Arc;

use perfbridge_trace::{Location, Module, ModuleId, SourceFile, SourceFileId, SourceLine, Trace};
use rustc_hash::FxHashMap;

use crate::module_symbols::{Line, Place};

#[derive(Default)]
pub(super) struct Importer {
    /// By path, which spares hashing an embedded text for each line.
    files: FxHashMap<String, (Arc<SourceFile>, SourceFileId)>,
    assemblies: FxHashMap<String, ModuleId>,
}

impl Importer {
    pub(super) fn location(&mut self, trace: &mut Trace, place: Place) -> Location {
        Location {
            function: trace.texts.intern_ref(place.function.as_str()),
            source: place.line.map(|line| self.line(trace, line)),
            il: place.il,
            assembly: place.assembly.map(|assembly| self.assembly(trace, &assembly)),
        }
    }

    pub(super) fn line(&mut self, trace: &mut Trace, Line { file, number }: Line) -> SourceLine {
        let known = self.files.get(&file.path).filter(|(known, _)| known.checksum == file.checksum);
        let file = known.map(|&(_, id)| id).unwrap_or_else(|| {
            let id = trace.source_files.intern(SourceFile::clone(&file));
            self.files.insert(file.path.clone(), (file, id));
            id
        });
        SourceLine { file, line: number }
    }

    fn assembly(&mut self, trace: &mut Trace, assembly: &Module) -> ModuleId {
        *self.assemblies.entry(assembly.name.clone()).or_insert_with(|| {
            let is_same =
                |module: &Module| module.name == assembly.name && module.identity == assembly.identity;
            let known = trace.modules.iter().find(|(_, module)| is_same(module)).map(|(id, _)| id);
            known.unwrap_or_else(|| trace.modules.push(assembly.clone()))
        })
    }
}
