//! The names of frames in files, found while those files could still be read.

use std::io;

use perfbridge_trace::{Frame, FrameId, Id, Location, ModuleId, Symbol, SymbolSource, Trace};
use serde::{Deserialize, Serialize};

use super::Spool;
use super::lines::{self, LineWriter};

const FILE: &str = "names.jsonl";

#[derive(Serialize, Deserialize)]
enum Line {
    Source(ModuleId, SymbolSource),
    Name(FrameId, String),
}

pub(crate) struct NameWriter(LineWriter);

impl NameWriter {
    pub(crate) fn create(spool: &Spool) -> io::Result<Self> {
        Ok(Self(LineWriter::new(spool.create_file(FILE)?)))
    }

    pub(crate) fn add_source(&mut self, module: ModuleId, source: SymbolSource) {
        self.0.add(&Line::Source(module, source));
    }

    pub(crate) fn add_name(&mut self, frame: FrameId, name: String) {
        self.0.add(&Line::Name(frame, name));
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Names may be ahead of the journal, so those of rows that `trace` lacks are dropped.
pub(crate) fn restore_names(spool: &Spool, trace: &mut Trace) {
    for line in spool.open_file(FILE).into_iter().flat_map(lines::read) {
        match line {
            Line::Source(module, source) if module.index() < trace.modules.len() => {
                trace.modules[module].symbols = source;
            }
            Line::Name(frame, name) if matches!(trace.frames.get(frame), Some(Frame::Address { .. })) => {
                let location = Location::new(trace.texts.intern_ref(name.as_str()));
                trace.symbols.set(frame, Symbol::Known([location].into()));
            }
            _ => {}
        }
    }
}
