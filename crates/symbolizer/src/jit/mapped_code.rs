//! One process's generated code, by address and time.

use perfbridge_trace::{
    AddressHistory, CodeId, Frame, FrameId, JitCode, Module, ModuleId, ModuleKind, SymbolSource, Trace,
};
use rustc_hash::FxHashMap;

use super::{Entry, ParsedName, parse_name};

/// How many earlier entries for one address are compared with the last.
const MAX_REPEATS: usize = 64;

/// What a process's perf map and jitdump say.
#[derive(Debug, Default)]
pub struct MappedCode {
    bodies: Vec<Body>,
    /// Indexes of `bodies`.
    timed: AddressHistory<usize>,
    /// The same for entries without a time, whose index stands in for one.
    untimed: AddressHistory<usize>,
}

/// The modules of which a map gives only the name. All the processes of one trace share them.
#[derive(Debug, Default)]
pub struct MappedModules(FxHashMap<(ModuleKind, String), ModuleId>);

#[derive(Debug)]
struct Body {
    name: Box<str>,
    /// Known once an address has fallen into it.
    meaning: Option<Meaning>,
}

#[derive(Clone, Copy, Debug)]
enum Meaning {
    Stub,
    Code { code: CodeId, is_managed: bool },
}

impl MappedCode {
    /// Adds an entry. Those without a time must come in the order of their file.
    pub fn add(&mut self, entry: Entry) {
        let (index, range) = (self.bodies.len(), entry.start..entry.start.saturating_add(entry.size));
        match entry.time {
            Some(time) => self.timed.load(time, range, index),
            None => self.untimed.load(index as u64, range, index),
        }
        self.bodies.push(Body { name: entry.name.into(), meaning: None });
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.bodies.is_empty()
    }

    /// The frame of what ran at `address` at `time`. Every call must be given the same trace and modules.
    ///
    /// A perf map has no times. Where it lists two .NET methods at one address, either may have run, so neither is
    /// named. Other runtimes move their code as a matter of course, and there the last entry counts, as in perf.
    pub fn frame(
        &mut self,
        trace: &mut Trace,
        modules: &mut MappedModules,
        address: u64,
        time: u64,
    ) -> Option<FrameId> {
        let timed = self.timed.get(address, time);
        let is_timed = timed.is_some();
        let (start, &index) = timed.or_else(|| self.untimed.get(address, u64::MAX))?;
        let meaning = self.meaning(trace, modules, index);
        let is_dotnet = !matches!(meaning, Meaning::Code { is_managed: false, .. });
        if is_dotnet && !is_timed && self.is_ambiguous(address, index) {
            return None;
        }
        Some(trace.frames.intern(match meaning {
            Meaning::Stub => Frame::Stub,
            Meaning::Code { code, .. } => Frame::Jit { code, offset: (address - start).try_into().ok()? },
        }))
    }

    fn is_ambiguous(&self, address: u64, last: usize) -> bool {
        let earlier = |&index: &usize| Some(*self.untimed.get(address, (index as u64).checked_sub(1)?)?.1);
        let shown = |index: usize| {
            let name = parse_name(&self.bodies[index].name);
            (!name.is_stub).then_some((name.module, name.function))
        };
        let mut rivals = std::iter::successors(earlier(&last), earlier).take(MAX_REPEATS);
        rivals.any(|rival| self.bodies[rival].name != self.bodies[last].name && shown(rival) != shown(last))
    }

    fn meaning(&mut self, trace: &mut Trace, modules: &mut MappedModules, index: usize) -> Meaning {
        if let Some(meaning) = self.bodies[index].meaning {
            return meaning;
        }
        let name = parse_name(&self.bodies[index].name);
        let meaning = if name.is_stub {
            Meaning::Stub
        } else {
            let (module, function) =
                (modules.intern(trace, &name), trace.texts.intern_ref(name.function.as_str()));
            let code =
                JitCode { module: Some(module), function, tier: name.tier, token: None, il_map: Vec::new() };
            Meaning::Code { code: trace.code.push(code), is_managed: name.is_managed }
        };
        *self.bodies[index].meaning.insert(meaning)
    }
}

impl MappedModules {
    fn intern(&mut self, trace: &mut Trace, parsed: &ParsedName) -> ModuleId {
        let kind = if parsed.is_managed { ModuleKind::Managed } else { ModuleKind::Opaque };
        let name = parsed.module.as_deref().unwrap_or("jit");
        *self.0.entry((kind, name.to_owned())).or_insert_with(|| {
            let symbols = SymbolSource::Found("a perf map or jitdump".to_owned());
            trace.modules.push(Module { name: name.to_owned(), symbols, ..Module::new(kind, name) })
        })
    }
}
