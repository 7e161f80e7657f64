//! Fills a trace's table of symbols.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfbridge_trace::{
    Frame, FrameId, IlLocation, Location, Module, ModuleId, ModuleKind, SourceFile, SourceFileId, SourceLine,
    Symbol, SymbolSource, Trace, Unknown,
};
use rustc_hash::FxHashMap;

use crate::dotnet::{PortablePdb, il_offset};
use crate::module_symbols::{Answer, Line, Place};
use crate::search::Search;
use crate::{Detail, Effort, ModuleFinder, ModuleSymbols, bundle, parallel};

/// Names the frames of `trace` with [`Effort::frugal`]: one module's files are open at a time.
pub fn symbolize(trace: &mut Trace, finder: &dyn ModuleFinder, detail: Detail) {
    symbolize_with(trace, finder, Effort::frugal(detail));
}

/// Names the frames of `trace`.
///
/// It only ever improves the trace, so it can run again with another finder. It asks for no file of a module
/// that has no frames, or whose frames already have all that `effort` could add.
pub fn symbolize_with(trace: &mut Trace, finder: &dyn ModuleFinder, effort: Effort) {
    let mut modules = addresses_by_module(trace);
    modules.retain(|&module, frames| {
        frames.iter().any(|&(_, frame)| can_gain(trace, module, frame, effort.detail))
    });
    let jobs = with_modules(trace, modules);
    parallel::in_order(
        &jobs,
        effort.threads,
        |(_, module, frames)| Answers::find(module, frames, finder, effort),
        |(id, _, frames), answers| answers.import(trace, *id, frames),
    );
    if effort.detail < Detail::Lines {
        return;
    }
    add_jit_il_offsets(trace);
    let jobs = with_modules(trace, il_without_lines(trace));
    let modules = trace.modules.rows().to_vec();
    parallel::in_order(
        &jobs,
        effort.threads,
        |(_, module, frames)| IlLines::find(module, &modules, frames, finder),
        |(id, _, frames), lines| lines.import(trace, *id, frames),
    );
}

/// Copies the modules, so that the trace can change while others are still being read.
fn with_modules<T>(trace: &Trace, work: BTreeMap<ModuleId, T>) -> Vec<(ModuleId, Module, T)> {
    work.into_iter().map(|(id, work)| (id, trace.modules[id].clone(), work)).collect()
}

/// Addresses are sorted, which keeps reads near each other.
fn addresses_by_module(trace: &Trace) -> BTreeMap<ModuleId, Vec<(u64, FrameId)>> {
    let mut modules = BTreeMap::<_, Vec<_>>::new();
    for (id, frame) in trace.frames.iter() {
        if let Frame::Address { module, address } = *frame {
            modules.entry(module).or_default().push((address, id));
        }
    }
    modules.values_mut().for_each(|frames| frames.sort_unstable());
    modules
}

fn can_gain(trace: &Trace, module: ModuleId, frame: FrameId, detail: Detail) -> bool {
    match (trace.modules[module].kind, trace.symbols.get(frame)) {
        (ModuleKind::Opaque, _) | (_, Symbol::Unknown(Unknown::Stub)) => false,
        (_, Symbol::Unknown(_)) => true,
        (ModuleKind::Kernel, Symbol::Known(_)) => false,
        (kind, Symbol::Known(chain)) => {
            detail >= (if kind == ModuleKind::Managed { Detail::Lines } else { Detail::Inlines })
                && chain.iter().all(|location| location.source.is_none() && location.il.is_none())
        }
    }
}

/// Orders what may be known of one address.
fn worth(symbol: &Symbol) -> (u8, bool, bool, usize) {
    match symbol {
        Symbol::Unknown(Unknown::NotSought) => (0, false, false, 0),
        Symbol::Unknown(Unknown::NoFile) => (1, false, false, 0),
        Symbol::Unknown(Unknown::NoSymbol) => (2, false, false, 0),
        Symbol::Unknown(Unknown::Stub) => (3, false, false, 0),
        Symbol::Known(chain) => {
            let has_line = chain.iter().any(|location| location.source.is_some());
            (4, has_line, chain.iter().any(|location| location.il.is_some()), chain.len())
        }
    }
}

/// What one module's files say.
struct Answers {
    module: Module,
    source: SymbolSource,
    /// One for each frame that was asked about.
    places: Vec<Answer>,
}

impl Answers {
    fn find(module: &Module, frames: &[(u64, FrameId)], finder: &dyn ModuleFinder, effort: Effort) -> Self {
        let mut search = Search::new(module, finder);
        let mut symbols = ModuleSymbols::find(&mut search, effort);
        let places = symbols.resolve_all(&Vec::from_iter(frames.iter().map(|&(address, _)| address)));
        Self { module: search.module, source: symbols.source(), places }
    }

    fn import(self, trace: &mut Trace, id: ModuleId, frames: &[(u64, FrameId)]) {
        let mut importer = Importer::default();
        let mut gained_a_name = false;
        for (&(_, frame), places) in frames.iter().zip(self.places) {
            let symbol = places.map_or_else(Symbol::Unknown, |places| {
                Symbol::Known(places.into_iter().map(|place| importer.location(trace, place)).collect())
            });
            if worth(&symbol) > worth(trace.symbols.get(frame)) {
                gained_a_name |= matches!(symbol, Symbol::Known(_));
                trace.symbols.set(frame, symbol);
            }
        }

        let module = &mut trace.modules[id];
        *module = self.module;
        let is_better = matches!(
            (&module.symbols, &self.source),
            (SymbolSource::NotSought, _) | (SymbolSource::Missing(_), SymbolSource::Found(_))
        );
        if is_better || gained_a_name {
            module.symbols = self.source;
        }
    }
}

fn add_jit_il_offsets(trace: &mut Trace) {
    for (id, frame) in trace.frames.iter() {
        if let Frame::Jit { code, offset } = *frame
            && let code = &trace.code[code]
            && let Some(token) = code.token
            && let Some(offset) = il_offset(&code.il_map, offset)
            && trace.symbols.locations(id).is_empty()
        {
            let location =
                Location { il: Some(IlLocation { token, offset }), ..Location::new(code.function) };
            trace.symbols.set(id, Symbol::Known([location].into()));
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
        others: &[Module],
        frames: &[(FrameId, Location)],
        finder: &dyn ModuleFinder,
    ) -> Self {
        let mut search = Search::new(module, finder);
        let pdb = PortablePdb::find(&mut search).or_else(|| {
            let mut paths = bundle::possible_paths(module, others).into_iter();
            paths.find_map(|path| {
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

/// Moves places into a trace's tables.
#[derive(Default)]
struct Importer {
    /// By path, which spares hashing an embedded text for each line.
    files: FxHashMap<String, (Arc<SourceFile>, SourceFileId)>,
    assemblies: FxHashMap<String, ModuleId>,
}

impl Importer {
    fn location(&mut self, trace: &mut Trace, place: Place) -> Location {
        Location {
            function: trace.texts.intern_ref(place.function.as_str()),
            source: place.line.map(|line| self.line(trace, line)),
            il: place.il,
            assembly: place.assembly.map(|assembly| self.assembly(trace, &assembly)),
        }
    }

    fn line(&mut self, trace: &mut Trace, Line { file, number }: Line) -> SourceLine {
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
