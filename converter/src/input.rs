//! The one way by which every command gets a [`Trace`].

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, bail};
use perfbridge_symbolizer::Detail;
use perfbridge_trace::Trace;

use crate::progress;
use crate::symbols::SymbolArgs;

/// The flags that say how a capture is read and named.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct InputArgs {
    #[command(flatten)]
    pub(crate) symbols: SymbolArgs,
}

impl InputArgs {
    /// Reads the capture at `path`, whatever its format. `-` is standard input.
    pub(crate) fn load(&self, path: &Path) -> Result<Trace> {
        self.load_in(path, Detail::Inlines)
    }

    /// Also finds the lines of managed code, which may take a download for each assembly.
    pub(crate) fn load_with_lines(&self, path: &Path) -> Result<Trace> {
        self.load_in(path, Detail::Lines)
    }

    fn load_in(&self, path: &Path, detail: Detail) -> Result<Trace> {
        let mut trace = if is_standard(path) {
            read_stdin().context("cannot read standard input")?
        } else {
            read_file(path).with_context(|| format!("cannot read {}", path.display()))?
        };
        self.symbols.symbolize(&mut trace, detail)?;
        Ok(trace)
    }
}

/// Whether `path` stands for standard input or output.
pub(crate) fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// Whether both paths lead to one existing file.
pub(crate) fn is_same_file(first: &Path, second: &Path) -> bool {
    !is_standard(first)
        && first.canonicalize().is_ok_and(|first| second.canonicalize().is_ok_and(|it| it == first))
}

fn read_stdin() -> Result<Trace> {
    if io::stdin().is_terminal() {
        bail!("it is a terminal; pipe a capture in, as in `perf script | converter convert - -o out.svg`");
    }
    let progress = progress::bytes("Reading standard input", None);
    Ok(perfbridge_formats::read_stream("stdin", progress.wrap_read(io::stdin()))?)
}

fn read_file(path: &Path) -> Result<Trace> {
    if path.is_dir() {
        bail!("it is a folder; name the capture in it, or zip it if it is an unpacked archive");
    }
    let file = File::open(path)?;
    let size = Some(file.metadata()?).filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let progress = progress::bytes(&format!("Reading {}", path.display()), size);
    Ok(match size {
        Some(_) => perfbridge_formats::read(path, progress.wrap_read(file))?,
        // A named pipe, or a shell's `<(…)`.
        None => perfbridge_formats::read_stream(&path.to_string_lossy(), progress.wrap_read(file))?,
    })
}
