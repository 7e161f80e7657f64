//! Carries some frames from one trace to another, with the rows that they refer to and no others.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{
    CodeId, Frame, FrameId, Id, JitCode, Location, Module, ModuleId, ModuleIdentity, SourceFile,
    SourceFileId, SourceLine, Symbol, TextId, Trace,
};

/// Rows of a trace, under their ids there. They may refer to rows of the [`Exporter`]'s earlier excerpts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excerpt {
    frames: Vec<(FrameId, (Frame, Symbol))>,
    modules: Vec<(ModuleId, Module)>,
    code: Vec<(CodeId, JitCode)>,
    texts: Vec<(TextId, Box<str>)>,
    source_files: Vec<(SourceFileId, SourceFile)>,
}

impl Excerpt {
    /// The frames that it holds.
    pub fn frames(&self) -> impl Iterator<Item = FrameId> {
        self.frames.iter().map(|&(id, _)| id)
    }
}

/// Makes excerpts of one trace, and puts each row in only one of them.
#[derive(Debug, Default)]
pub struct Exporter {
    pending: Excerpt,
    frames: IdSet,
    modules: IdSet,
    code: IdSet,
    texts: IdSet,
    source_files: IdSet,
}

/// Rows of one table. Every frame of every sample is looked up in one, which hashing would make slow.
#[derive(Debug, Default)]
struct IdSet(Vec<bool>);

impl IdSet {
    #[inline]
    fn contains(&self, id: impl Id) -> bool {
        self.0.get(id.index()) == Some(&true)
    }

    /// Says whether it was new.
    fn insert(&mut self, id: impl Id) -> bool {
        self.0.resize(self.0.len().max(id.index() + 1), false);
        !std::mem::replace(&mut self.0[id.index()], true)
    }
}

impl Exporter {
    /// Adds `frame` and all that it refers to, unless it was added before.
    #[inline]
    pub fn add_frame(&mut self, trace: &Trace, frame: FrameId) {
        if !self.frames.contains(frame) {
            self.update_frame(trace, frame);
        }
    }

    /// Adds `frame` in any case, as when it has gained a name.
    pub fn update_frame(&mut self, trace: &Trace, id: FrameId) {
        self.frames.insert(id);
        match trace.frames[id] {
            Frame::Address { module, .. } => self.add_module(trace, module),
            Frame::Jit { code, .. } => self.add_code(trace, code),
            Frame::Imported { module, function, .. } => {
                module.into_iter().for_each(|module| self.add_module(trace, module));
                function.into_iter().for_each(|text| self.add_text(trace, text));
            }
            Frame::Label(text) => self.add_text(trace, text),
            Frame::Stub | Frame::Unmapped | Frame::Broken => {}
        }
        for location in trace.symbols.locations(id) {
            self.add_text(trace, location.function);
            location.assembly.into_iter().for_each(|module| self.add_module(trace, module));
            if let Some(SourceLine { file, .. }) = location.source
                && self.source_files.insert(file)
            {
                self.pending.source_files.push((file, trace.source_files[file].clone()));
            }
        }
        self.pending.frames.push((id, (trace.frames[id], trace.symbols.get(id).clone())));
    }

    /// Adds `module`, unless it was added before.
    pub fn add_module(&mut self, trace: &Trace, module: ModuleId) {
        if !self.modules.contains(module) {
            self.update_module(trace, module);
        }
    }

    /// Adds `module` in any case, as when its symbols have been found.
    pub fn update_module(&mut self, trace: &Trace, module: ModuleId) {
        self.modules.insert(module);
        self.pending.modules.push((module, trace.modules[module].clone()));
    }

    fn add_code(&mut self, trace: &Trace, id: CodeId) {
        if self.code.insert(id) {
            let code = &trace.code[id];
            code.module.into_iter().for_each(|module| self.add_module(trace, module));
            self.add_text(trace, code.function);
            self.pending.code.push((id, code.clone()));
        }
    }

    fn add_text(&mut self, trace: &Trace, text: TextId) {
        if self.texts.insert(text) {
            self.pending.texts.push((text, trace.texts[text].clone()));
        }
    }

    /// The rows that were added since the last call.
    pub fn take(&mut self) -> Excerpt {
        std::mem::take(&mut self.pending)
    }
}

/// The rows of one table: those on offer, and the new ids of those that were taken.
#[derive(Debug)]
struct Rows<I, T> {
    offered: FxHashMap<I, T>,
    taken: FxHashMap<I, I>,
}

impl<I, T> Default for Rows<I, T> {
    fn default() -> Self {
        Self { offered: FxHashMap::default(), taken: FxHashMap::default() }
    }
}

impl<I: Id, T> Rows<I, T> {
    fn take(&mut self, id: I, place: impl FnOnce(T) -> Option<I>) -> Option<I> {
        self.taken.get(&id).copied().or_else(|| {
            let new = place(self.offered.remove(&id)?)?;
            self.taken.insert(id, new);
            Some(new)
        })
    }
}

/// Adds rows from the excerpts of one trace to another trace, as they are asked for.
#[derive(Debug, Default)]
pub struct Importer {
    frames: Rows<FrameId, (Frame, Symbol)>,
    owners: Owners,
}

/// What frames refer to.
#[derive(Debug, Default)]
struct Owners {
    modules: Rows<ModuleId, Module>,
    code: Rows<CodeId, JitCode>,
    texts: Rows<TextId, Box<str>>,
    source_files: Rows<SourceFileId, SourceFile>,
    builds: FxHashMap<(String, ModuleIdentity), ModuleId>,
}

impl Importer {
    /// Puts the rows of `excerpt` on offer. They replace earlier states of those that were not taken yet.
    pub fn offer(&mut self, excerpt: Excerpt) {
        self.frames.offered.extend(excerpt.frames);
        self.owners.modules.offered.extend(excerpt.modules);
        self.owners.code.offered.extend(excerpt.code);
        self.owners.texts.offered.extend(excerpt.texts);
        self.owners.source_files.offered.extend(excerpt.source_files);
    }

    /// Goes on with the excerpts of a third trace, whose ids mean something else.
    pub fn change_source(&mut self) {
        let owners = Owners { builds: std::mem::take(&mut self.owners.builds), ..Owners::default() };
        *self = Self { frames: Rows::default(), owners };
    }

    /// The frame's id in `trace`. `None` if it, or a row that it refers to, was not offered.
    pub fn frame(&mut self, id: FrameId, trace: &mut Trace) -> Option<FrameId> {
        self.frames.take(id, |(frame, symbol)| {
            let frame = self.owners.frame(frame, trace)?;
            let symbol = match symbol {
                Symbol::Known(chain) => Symbol::Known(
                    chain.iter().map(|at| self.owners.location(at, trace)).collect::<Option<_>>()?,
                ),
                unknown @ Symbol::Unknown(_) => unknown,
            };
            let new = trace.frames.intern(frame);
            if trace.symbols.locations(new).is_empty() {
                trace.symbols.set(new, symbol);
            }
            Some(new)
        })
    }

    /// The module's id in `trace`, if it was offered.
    pub fn module(&mut self, id: ModuleId, trace: &mut Trace) -> Option<ModuleId> {
        self.owners.module(id, trace)
    }

    /// Adds a module that is in no excerpt. As with the others, one build at one path gets one row.
    pub fn add_module(&mut self, module: Module, trace: &mut Trace) -> ModuleId {
        add_once(module, &mut self.owners.builds, trace)
    }
}

fn add_once(
    module: Module,
    builds: &mut FxHashMap<(String, ModuleIdentity), ModuleId>,
    trace: &mut Trace,
) -> ModuleId {
    if module.identity == ModuleIdentity::default() {
        return trace.modules.push(module);
    }
    *builds
        .entry((module.path.clone(), module.identity.clone()))
        .or_insert_with(|| trace.modules.push(module))
}

/// `None` if there is a value and `convert` fails on it.
fn optional<T>(value: Option<T>, convert: impl FnOnce(T) -> Option<T>) -> Option<Option<T>> {
    value.map_or(Some(None), |value| convert(value).map(Some))
}

impl Owners {
    fn frame(&mut self, frame: Frame, trace: &mut Trace) -> Option<Frame> {
        Some(match frame {
            Frame::Address { module, address } => {
                Frame::Address { module: self.module(module, trace)?, address }
            }
            Frame::Jit { code, offset } => Frame::Jit { code: self.code(code, trace)?, offset },
            Frame::Imported { module, function, tier } => Frame::Imported {
                module: optional(module, |module| self.module(module, trace))?,
                function: optional(function, |text| self.text(text, trace))?,
                tier,
            },
            Frame::Label(text) => Frame::Label(self.text(text, trace)?),
            Frame::Stub | Frame::Unmapped | Frame::Broken => frame,
        })
    }

    fn location(&mut self, at: &Location, trace: &mut Trace) -> Option<Location> {
        let source = optional(at.source, |source| {
            let file = self.source_files.take(source.file, |file| Some(trace.source_files.intern(file)))?;
            Some(SourceLine { file, ..source })
        })?;
        let assembly = optional(at.assembly, |module| self.module(module, trace))?;
        Some(Location { function: self.text(at.function, trace)?, source, assembly, ..*at })
    }

    fn code(&mut self, id: CodeId, trace: &mut Trace) -> Option<CodeId> {
        if let Some(&new) = self.code.taken.get(&id) {
            return Some(new);
        }
        let &JitCode { module, function, .. } = self.code.offered.get(&id)?;
        let module = optional(module, |module| self.module(module, trace))?;
        let function = self.text(function, trace)?;
        self.code.take(id, |code| Some(trace.code.push(JitCode { module, function, ..code })))
    }

    fn module(&mut self, id: ModuleId, trace: &mut Trace) -> Option<ModuleId> {
        self.modules.take(id, |module| Some(add_once(module, &mut self.builds, trace)))
    }

    fn text(&mut self, id: TextId, trace: &mut Trace) -> Option<TextId> {
        self.texts.take(id, |text| Some(trace.texts.intern(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ModuleKind;

    fn jit_frame(trace: &mut Trace, assembly: &str, method: &str) -> FrameId {
        let module = Some(trace.modules.push(Module::new(ModuleKind::Managed, assembly)));
        let function = trace.texts.intern_ref(method);
        let code = trace.code.push(JitCode { module, function, tier: None, token: None, il_map: Vec::new() });
        trace.frames.intern(Frame::Jit { code, offset: 4 })
    }

    fn name(trace: &Trace, frame: FrameId) -> String {
        trace.namings(frame).next().unwrap().to_string()
    }

    #[test]
    fn a_frame_brings_its_own_rows_and_no_others() {
        let mut from = Trace::default();
        let [old, new] =
            [("Old.dll", "Gone()"), ("New.dll", "Run()")].map(|(a, m)| jit_frame(&mut from, a, m));
        let (mut exporter, mut importer, mut to) =
            (Exporter::default(), Importer::default(), Trace::default());
        [old, new, new].into_iter().for_each(|frame| exporter.add_frame(&from, frame));
        let excerpt = exporter.take();
        assert!(excerpt.frames().eq([old, new]));
        importer.offer(excerpt);
        let frame = importer.frame(new, &mut to).unwrap();
        assert_eq!(name(&to, frame), "New!Run()");
        assert_eq!((to.modules.len(), to.texts.len(), to.code.len(), to.frames.len()), (1, 1, 1, 1));
    }

    #[test]
    fn a_later_name_replaces_none_and_a_missing_row_gives_no_frame() {
        let mut from = Trace::default();
        let module = from.modules.push(Module::new(ModuleKind::Elf, "/lib/a.so"));
        let frame = from.frames.intern(Frame::Address { module, address: 16 });
        let mut exporter = Exporter::default();
        exporter.add_frame(&from, frame);
        let first = exporter.take();
        let location = Location::new(from.texts.intern_ref("work"));
        from.symbols.set(frame, Symbol::Known([location].into()));
        exporter.update_frame(&from, frame);
        let second = exporter.take();

        let (mut importer, mut to) = (Importer::default(), Trace::default());
        importer.offer(second.clone());
        assert_eq!(importer.frame(frame, &mut to), None, "its module is in the first");
        importer.change_source();
        [first, second].into_iter().for_each(|excerpt| importer.offer(excerpt));
        let frame = importer.frame(frame, &mut to).unwrap();
        assert_eq!(name(&to, frame), "a.so!work");
    }
}
