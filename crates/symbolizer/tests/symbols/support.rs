//! What the topics share.

use std::path::Path;
use std::sync::Arc;

use perfbridge_symbolizer::{Detail, Effort, Found, MappedFile, ModuleFinder, Wanted, symbolize_with};
use perfbridge_trace::{Frame, FrameId, Location, Module, SymbolSource, Trace};
use tempfile::TempDir;

pub(crate) fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub(crate) fn open(path: &Path) -> MappedFile {
    MappedFile::open(Found::open(path).unwrap().file, path.to_str().unwrap()).unwrap()
}

/// The module that a capture would record for this file.
pub(crate) fn module_of(path: &Path) -> Module {
    open(path).image(0).unwrap().module.clone()
}

pub(crate) fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).unwrap()
}

/// A trace with a frame for each address, in order, after symbolizing.
pub(crate) fn symbolized(
    module: &Module,
    addresses: &[u64],
    finder: &dyn ModuleFinder,
    detail: Detail,
) -> Trace {
    let mut trace = Trace::default();
    let module = trace.modules.push(module.clone());
    for &address in addresses {
        trace.frames.push_distinct(Frame::Address { module, address });
    }
    symbolize_with(&mut trace, finder, Effort::thorough(detail));
    trace
}

/// Each frame as it is shown, with `;` before what is inlined.
pub(crate) fn shown(trace: &Trace) -> Vec<String> {
    trace.frames.iter().map(|(frame, _)| shown_frame(trace, frame)).collect()
}

pub(crate) fn shown_frame(trace: &Trace, frame: FrameId) -> String {
    trace.namings(frame).map(|naming| naming.to_string()).collect::<Vec<_>>().join(";")
}

/// A finder that offers what a function gives it.
pub(crate) struct Offer<F>(pub(crate) F);

impl<F: Fn(&Wanted) -> Option<Vec<u8>> + Sync> ModuleFinder for Offer<F> {
    fn find<'a>(&'a self, _: &'a Module, wanted: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        Box::new(
            self.0(wanted).map(|bytes| Found { file: Arc::new(bytes), origin: "offered".into() }).into_iter(),
        )
    }
}

/// The reason that the trace's only module has no symbols.
pub(crate) fn why_missing(trace: &Trace) -> &str {
    match &trace.modules.rows()[0].symbols {
        SymbolSource::Missing(reason) => reason,
        other => panic!("{other:?}"),
    }
}

/// Each frame's functions with their `FILE:LINE`, innermost first, as `addr2line` orders them.
pub(crate) fn chains(trace: &Trace) -> Vec<Vec<(String, String)>> {
    let place = |location: &Location| {
        let line = location.source.map(|at| format!("{}:{}", trace.source_files[at.file].path, at.line));
        (trace.texts[location.function].to_string(), line.unwrap_or_default())
    };
    trace
        .frames
        .iter()
        .map(|(frame, _)| trace.symbols.locations(frame).iter().rev().map(place).collect())
        .collect()
}

/// The same from the output of `addr2line -afiC` or of a tool that imitates it, without parameters.
pub(crate) fn parse_addr2line(output: &str) -> Vec<Vec<(String, String)>> {
    let mut chains = Vec::<Vec<_>>::new();
    let mut lines = output.lines();
    while let Some(function) = lines.next() {
        if function.starts_with("0x") {
            chains.push(Vec::new());
            continue;
        }
        let line = lines.next().unwrap().split(" (discriminator").next().unwrap();
        let line = if line.ends_with(":?") || line.ends_with(":0") { "" } else { line };
        chains.last_mut().unwrap().push((function.split('(').next().unwrap().into(), line.into()));
    }
    chains
}

pub(crate) fn hex_list(addresses: &[u64]) -> String {
    addresses.iter().map(|address| format!(" {address:#x}")).collect()
}
