//! Each module's identity, and the state of its symbols.

use std::io::{self, Write};

use perfbridge_trace::terminal::printable;
use perfbridge_trace::{
    Id, ModuleId, ModuleIdentity, ModuleKind, Naming, PdbIdentity, SymbolSource, Table, Trace,
};
use serde::Serialize;

use super::field;

#[derive(Serialize)]
pub(super) struct ModuleRow<'a> {
    name: &'a str,
    path: &'a str,
    kind: ModuleKind,
    #[serde(flatten)]
    identity: &'a ModuleIdentity,
    version: Option<&'a str>,
    commit: Option<&'a str>,
    /// Where its names came from.
    symbols: Option<&'a str>,
    /// Why it has none.
    missing: Option<&'a str>,
    #[serde(flatten)]
    frames: Frames,
}

/// Counts of distinct frames.
#[derive(Clone, Copy, Default, Serialize)]
struct Frames {
    frames: u64,
    unnamed_frames: u64,
    frames_with_lines: u64,
}

/// Those with unnamed frames first, then by the number of frames.
pub(super) fn rows(trace: &Trace) -> Vec<ModuleRow<'_>> {
    let mut counts: Table<ModuleId, Frames> = vec![Frames::default(); trace.modules.len()].into();
    for (frame, _) in trace.frames.iter() {
        let Some(module) = trace.frame_module(frame) else { continue };
        let count = &mut counts[module];
        count.frames += 1;
        count.unnamed_frames +=
            u64::from(matches!(trace.namings(frame).next(), Some(Naming::Unknown { .. })));
        count.frames_with_lines +=
            u64::from(trace.symbols.locations(frame).iter().any(|at| at.source.is_some()));
    }
    let mut modules: Vec<_> = trace.modules.iter().collect();
    modules.sort_by_key(|&(id, module)| {
        (std::cmp::Reverse((counts[id].unnamed_frames, counts[id].frames)), &module.name, id.index())
    });
    let rows = modules.into_iter().map(|(id, module)| {
        let frames = counts[id];
        let has_names = frames.unnamed_frames < frames.frames;
        let (symbols, missing) = match &module.symbols {
            SymbolSource::Found(origin) => (Some(origin.as_str()), None),
            SymbolSource::Missing(reason) => (has_names.then_some("the capture"), Some(reason.as_str())),
            SymbolSource::NotSought if has_names => (Some("the capture"), None),
            SymbolSource::NotSought if frames.frames == 0 => (None, Some("no frame lies in it")),
            SymbolSource::NotSought => (None, Some("the capture has neither its names nor its identity")),
        };
        ModuleRow {
            name: &module.name,
            path: &module.path,
            kind: module.kind,
            identity: &module.identity,
            version: module.version.as_deref(),
            commit: module.commit.as_deref(),
            symbols,
            missing,
            frames,
        }
    });
    rows.collect()
}

pub(super) fn write_summary(out: &mut dyn Write, rows: &[ModuleRow<'_>]) -> io::Result<()> {
    let unnamed = rows.iter().filter(|row| row.frames.unnamed_frames > 0).count();
    writeln!(out, "\nModules: {}, of which {unnamed} have unnamed frames. --modules lists them.", rows.len())
}

pub(super) fn write(out: &mut dyn Write, rows: &[ModuleRow<'_>]) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(out, "The capture names no modules.");
    }
    for (index, row) in rows.iter().enumerate() {
        let ModuleIdentity { build_id, mvid, native_pdb, il_pdb, r2r_map, timestamp, image_size } =
            row.identity;
        let pdb = |pdb: &PdbIdentity| format!("{}, age {}, {}", pdb.guid, pdb.age, pdb.path);
        let stamp =
            timestamp.zip(*image_size).map(|(time, size)| format!("timestamp {time:08X}, size {size:x}"));
        let Frames { frames, unnamed_frames, frames_with_lines } = row.frames;
        let counts =
            format!("{frames}, of which {unnamed_frames} are unnamed and {frames_with_lines} have lines");

        writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, printable(row.name))?;
        field(out, "Path", Some(row.path).filter(|&path| path != row.name))?;
        field(out, "Version", row.version)?;
        field(out, "Commit", row.commit)?;
        field(out, "Build id", build_id.as_ref())?;
        field(out, "MVID", mvid.as_ref())?;
        field(out, "Image", stamp)?;
        field(out, "PDB", native_pdb.as_ref().map(pdb))?;
        field(out, "IL PDB", il_pdb.as_ref().map(pdb))?;
        field(out, "R2R map", r2r_map.as_ref())?;
        field(out, "Frames", (frames > 0).then_some(counts))?;
        field(out, "Symbols", row.symbols.map(|origin| format!("from {origin}")))?;
        field(out, "No symbols", row.missing)?;
    }
    Ok(())
}
