//! Names addresses from any bytes.

use std::sync::Arc;

use perfbridge_symbolizer::jit::{self, Entry, MappedCode, MappedModules};
use perfbridge_symbolizer::{
    CrossgenMap, Detail, Found, MappedFile, ModuleFinder, ReadyToRunFunctions, SharedFile, Wanted, symbolize,
};
use perfbridge_trace::{Frame, Guid, IlMapEntry, JitCode, Module, ModuleKind, PdbIdentity, Trace};

/// How many places of a file are named.
const PLACES: u64 = 128;

/// Has one file, or none, and offers it as whatever is wanted.
pub(crate) struct Offer(pub(crate) Option<SharedFile>);

impl ModuleFinder for Offer {
    fn find<'a>(&'a self, _: &'a Module, _: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        Box::new(self.0.clone().map(|file| Found { file, origin: "input".into() }).into_iter())
    }
}

fn symbolized(mut trace: Trace, bytes: &[u8]) -> Trace {
    symbolize(&mut trace, &Offer(Some(Arc::new(bytes.to_vec()))), Detail::Lines);
    trace.validate().unwrap();
    trace
}

fn has_names(trace: &Trace) -> bool {
    trace.frames.iter().any(|(frame, _)| !trace.symbols.locations(frame).is_empty())
}

/// An ELF or PE file, with whatever ReadyToRun code, metadata, exports or DWARF it has.
pub(crate) fn binary(bytes: &[u8]) -> bool {
    let file: SharedFile = Arc::new(bytes.to_vec());
    let Ok(mapped) = MappedFile::open(file.clone(), "/app/input") else { return false };
    let (functions, mut trace) = (ReadyToRunFunctions::parse(&file), Trace::default());
    let module = trace.modules.push(mapped.image(0).unwrap().module.clone());
    for (_, address) in (0..PLACES).filter_map(|place| mapped.locate(place * bytes.len() as u64 / PLACES)) {
        trace.frames.intern(Frame::Address { module, address });
        _ = functions.as_ref().map(|functions| functions.function_at(address as u32));
    }
    has_names(&symbolized(trace, bytes))
}

/// The GUID that the assembly would ask for, then the PDB.
pub(crate) fn portable_pdb(bytes: &[u8]) -> bool {
    let Some((&guid, pdb)) = bytes.split_first_chunk() else { return false };
    let mut assembly = Module::new(ModuleKind::Managed, "/app/input.dll");
    assembly.identity.il_pdb = Some(PdbIdentity { path: "input.pdb".into(), guid: Guid(guid), age: 1 });
    let mut trace = Trace::default();
    let (module, function) = (Some(trace.modules.push(assembly)), trace.texts.intern_ref("F()"));
    for row in 1..30 {
        let (token, il_map) = (Some(0x0600_0000 + row), vec![IlMapEntry { native: 0, il: 200 }]);
        let code = trace.code.push(JitCode { module, function, tier: None, token, il_map });
        trace.frames.intern(Frame::Jit { code, offset: 0 });
    }
    !symbolized(trace, pdb).source_files.is_empty()
}

/// The GUID that the image would ask for, then the PDB, which is read as a linker's and as NGEN's.
pub(crate) fn windows_pdb(bytes: &[u8]) -> bool {
    let Some((&guid, pdb)) = bytes.split_first_chunk() else { return false };
    let is_named = |kind| {
        let (mut image, mut trace) = (Module::new(kind, r"C:\app\input.dll"), Trace::default());
        image.identity.native_pdb = Some(PdbIdentity { path: "input.pdb".into(), guid: Guid(guid), age: 1 });
        let module = trace.modules.push(image);
        for place in 0..PLACES {
            trace.frames.intern(Frame::Address { module, address: 0x1000 + 3 * place });
        }
        has_names(&symbolized(trace, pdb))
    };
    [ModuleKind::Pe, ModuleKind::Managed].map(is_named) == [true; 2]
}

pub(crate) fn kallsyms(bytes: &[u8]) -> bool {
    _ = perfbridge_symbolizer::kernel_text_address(bytes);
    let mut trace = Trace::default();
    let module = trace.modules.push(Module::new(ModuleKind::Kernel, "kernel"));
    for address in [0, 0x10, 0x1010, 0x4000_0010, u64::MAX] {
        trace.frames.intern(Frame::Address { module, address });
    }
    has_names(&symbolized(trace, bytes))
}

pub(crate) fn crossgen_map(bytes: &[u8]) -> bool {
    let map = CrossgenMap::parse(bytes);
    (0..PLACES as u32).map(|place| place * 16).chain([u32::MAX]).filter_map(|rva| map.name_at(rva)).count()
        > 0
}

pub(crate) fn perf_map(bytes: &[u8]) -> bool {
    let mut entries = Vec::new();
    jit::read_perf_map(bytes, |entry| entries.push(entry)).is_ok() && names_code(entries)
}

pub(crate) fn jitdump(bytes: &[u8]) -> bool {
    let mut entries = Vec::new();
    jit::read_jitdump(bytes, |entry| entries.push(entry)).is_ok() && names_code(entries)
}

fn names_code(entries: Vec<Entry>) -> bool {
    let (mut code, mut modules, mut trace) =
        (MappedCode::default(), MappedModules::default(), Trace::default());
    entries.iter().for_each(|entry| code.add(entry.clone()));
    for Entry { start, size, time, .. } in entries {
        for address in [start, start.wrapping_add(size).wrapping_sub(1)] {
            code.frame(&mut trace, &mut modules, address, time.unwrap_or_default());
        }
    }
    trace.validate().unwrap();
    !trace.frames.is_empty()
}
