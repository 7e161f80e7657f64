//! The files that processes have mapped, each opened once.

use std::sync::Arc;

use perfbridge_symbolizer::{Image, MappedFile, ReadyToRunFunctions, SharedFile};
use perfbridge_trace::{BuildId, Module, ModuleId, ModuleKind, SymbolSource, Trace};
use perfbridge_unwind::{Architecture, CallFrameTable, Section};
use rustc_hash::FxHashMap;

use crate::{Change, FileKey, Mapping};

/// The path of the module that stands for all generated code, until a runtime names it.
pub const GENERATED_CODE: &str = "jit";

/// The largest real `.eh_frame` sections, those of browsers, have a tenth of this.
const MAX_UNWIND_SECTION: u64 = 256 << 20;

/// An opened file: a library, an assembly, or a bundle of both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId(usize);

/// What a walk needs of one module.
pub(crate) struct ModuleCode {
    pub(crate) id: ModuleId,
    pub(crate) file: SharedFile,
    pub(crate) unwinding: Unwinding,
    pub(crate) starts_threads: bool,
}

pub(crate) enum Unwinding {
    Native(Option<Arc<CallFrameTable>>),
    Managed(Option<ReadyToRunFunctions>),
}

#[derive(Default)]
pub(crate) struct Images {
    ids: FxHashMap<FileKey, Option<FileId>>,
    files: Vec<MappedFile>,
    modules: FxHashMap<(FileId, usize), ModuleCode>,
    opaque: FxHashMap<String, ModuleId>,
}

impl Images {
    /// `None` if the file holds no code that can be understood, or is not the build that was mapped.
    pub(crate) fn add(&mut self, key: FileKey, file: SharedFile, mapping: &Mapping) -> Option<FileId> {
        let id = (*self.ids.entry(key).or_insert_with(|| {
            self.files.push(MappedFile::open(file, mapping.file_path()).ok()?);
            Some(FileId(self.files.len() - 1))
        }))?;
        let found = self.files[id.0].image(0).and_then(|image| image.module.identity.build_id.as_ref());
        let is_same_build =
            |wanted: &Arc<[u8]>| found.is_some_and(|BuildId(found)| wanted.starts_with(found));
        mapping.build_id.as_ref().is_none_or(is_same_build).then_some(id)
    }

    /// The module at this offset in the file, and the address within it.
    pub(crate) fn locate(
        &mut self,
        (file, file_offset): (FileId, u64),
        architecture: Architecture,
        trace: &mut Trace,
        changes: &mut Vec<Change>,
    ) -> Option<(&ModuleCode, u64)> {
        let (index, address) = self.files[file.0].locate(file_offset)?;
        let image = self.files[file.0].image(index)?;
        let module = self.modules.entry((file, index)).or_insert_with(|| {
            let mut module = image.module.clone();
            module.name = module.name.trim_matches(['[', ']']).to_owned();
            let starts_threads =
                ["libc.so", "libc-", "libpthread", "ld-"].iter().any(|name| module.name.starts_with(name));
            let id = trace.modules.push(module);
            changes.push(Change::ModuleOpened(id, Arc::clone(&image.file)));
            ModuleCode {
                id,
                file: Arc::clone(&image.file),
                unwinding: unwinding(image, architecture),
                starts_threads,
            }
        });
        Some((module, address))
    }

    /// The module for code that no file describes.
    pub(crate) fn opaque(&mut self, mapping: &Mapping, trace: &mut Trace) -> ModuleId {
        let path = if mapping.is_generated() { GENERATED_CODE } else { mapping.file_path() };
        if let Some(&id) = self.opaque.get(path) {
            return id;
        }
        let mut module = Module::new(ModuleKind::Opaque, path);
        if path.ends_with(".dll") {
            module.name = Module::new(ModuleKind::Managed, path).name;
        }
        let reason =
            if mapping.is_generated() { "it was compiled at run time" } else { "its file could not be read" };
        module.symbols = SymbolSource::Missing(reason.to_owned());
        *self.opaque.entry(path.to_owned()).or_insert(trace.modules.push(module))
    }
}

fn unwinding(image: &Image, architecture: Architecture) -> Unwinding {
    if image.module.kind == ModuleKind::Managed {
        return Unwinding::Managed(ReadyToRunFunctions::parse(&image.file).ok());
    }
    let section = |name| {
        let (address, bytes) = image.elf_section(name, MAX_UNWIND_SECTION)?;
        Some(Section { address, bytes: bytes.into() })
    };
    let table = section(".eh_frame")
        .map(|frames| CallFrameTable::new(architecture, frames, section(".eh_frame_hdr")));
    Unwinding::Native(table)
}
