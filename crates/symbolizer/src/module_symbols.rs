//! One module's names, whatever its format.

use std::sync::Arc;

use perfbridge_trace::{IlLocation, Module, ModuleKind, SourceFile, SymbolSource, Unknown};

use crate::elf::ElfSymbols;
use crate::kernel::KernelSymbols;
use crate::search::{Opened, Search};
use crate::{ModuleFinder, dotnet, windows};

/// How much to find out about an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The function, from symbol tables and metadata. This is cheap.
    Names,
    /// Also the inline frames and lines of native code, from DWARF and Windows PDBs: all that a stack shows.
    Inlines,
    /// Also the IL offsets and lines of managed code, from IL maps and portable PDBs.
    Lines,
}

/// How much to find out, and what that may cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effort {
    /// How much to find out.
    pub detail: Detail,
    /// How many modules are worked on at once, and so how many files are downloaded at once.
    pub threads: usize,
    /// A file with more bytes of DWARF gives only names. A byte that has to be decompressed counts as four.
    pub max_dwarf_size: u64,
}

impl Effort {
    /// For a machine that has other work to do.
    pub fn frugal(detail: Detail) -> Self {
        Self { detail, threads: 1, max_dwarf_size: 16 << 20 }
    }

    /// For a desktop.
    pub fn thorough(detail: Detail) -> Self {
        Self { detail, threads: 8, max_dwarf_size: u64::MAX }
    }
}

/// A line of a source file.
pub(crate) struct Line {
    pub(crate) file: Arc<SourceFile>,
    pub(crate) number: u32,
}

/// A [`Location`](perfbridge_trace::Location) that is not yet part of a trace.
pub(crate) struct Place {
    pub(crate) function: String,
    pub(crate) line: Option<Line>,
    pub(crate) il: Option<IlLocation>,
    pub(crate) assembly: Option<Arc<Module>>,
}

impl Place {
    pub(crate) fn new(function: String) -> Self {
        Self { function, line: None, il: None, assembly: None }
    }
}

/// An address's function and whatever is inlined there: outermost first, and never empty.
pub(crate) type Answer = Result<Vec<Place>, Unknown>;

/// One format's way from addresses to answers.
pub(crate) trait Resolver: Send {
    fn resolve(&mut self, address: u64) -> Answer;

    /// An answer for each address. A format that has to be read from its start does that once for them all.
    fn resolve_all(&mut self, addresses: &[u64]) -> Vec<Answer> {
        addresses.iter().map(|&address| self.resolve(address)).collect()
    }
}

/// A resolver and the origin of its names, or the reason why there is none.
pub(crate) type Sought = Result<Opened<Box<dyn Resolver>>, String>;

impl<T: Resolver + 'static> Opened<T> {
    pub(crate) fn boxed(self) -> Opened<Box<dyn Resolver>> {
        Opened { content: Box::new(self.content), origin: self.origin }
    }
}

/// The open symbol files of one module.
pub struct ModuleSymbols(Sought);

impl ModuleSymbols {
    /// Finds the module's files and reads their indexes. Names are read only when asked for.
    pub fn open(module: &Module, finder: &dyn ModuleFinder, detail: Detail) -> Self {
        Self::find(&mut Search::new(module, finder), Effort::frugal(detail))
    }

    pub(crate) fn find(search: &mut Search<'_>, effort: Effort) -> Self {
        Self(match search.module.kind {
            ModuleKind::Elf => ElfSymbols::find(search, effort).map(Opened::boxed),
            ModuleKind::Kernel => KernelSymbols::find(search).map(Opened::boxed),
            ModuleKind::Managed => dotnet::find(search, effort.detail),
            ModuleKind::Pe => windows::find(search, effort.detail),
            ModuleKind::Opaque => Err("it has no file that could be read".to_owned()),
        })
    }

    /// Where the names come from, or why there are none.
    pub fn source(&self) -> SymbolSource {
        match &self.0 {
            Ok(opened) => SymbolSource::Found(opened.origin.clone()),
            Err(reason) => SymbolSource::Missing(reason.clone()),
        }
    }

    /// The function that holds `address`: the text after the `!`.
    pub fn name(&mut self, address: u64) -> Result<String, Unknown> {
        let places = self.0.as_mut().map_err(|_| Unknown::NoFile)?.content.resolve(address)?;
        places.into_iter().next().map(|place| place.function).ok_or(Unknown::NoSymbol)
    }

    pub(crate) fn resolve_all(&mut self, addresses: &[u64]) -> Vec<Answer> {
        match &mut self.0 {
            Ok(opened) => opened.content.resolve_all(addresses),
            Err(_) => addresses.iter().map(|_| Err(Unknown::NoFile)).collect(),
        }
    }
}
