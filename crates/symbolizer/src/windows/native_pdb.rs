//! The PDBs that linkers write, with inline frames and lines.

use std::sync::Arc;

use pdb_addr2line::pdb::{FallibleIterator, FileChecksum};
use pdb_addr2line::{Context, ContextPdbData, TypeFormatterFlags};
use perfbridge_trace::{BuildId, Checksum, SourceFile, Unknown};
use rustc_hash::FxHashMap;

use super::{Pdb, contained};
use crate::error::OrDamaged;
use crate::file::Stream;
use crate::module_symbols::{Answer, Line, Place, Resolver};
use crate::{Detail, Error, demangle};

type Lookup<'a> = Context<'a, 'static>;

self_cell::self_cell! {
    struct Streams {
        owner: ContextPdbData<'static, 'static, Stream>,
        #[not_covariant]
        dependent: Lookup,
    }
}

pub(super) struct NativePdb {
    streams: Streams,
    detail: Detail,
    /// By path.
    files: FxHashMap<String, Arc<SourceFile>>,
}

impl NativePdb {
    pub(super) fn read(mut pdb: Pdb, detail: Detail) -> Result<Self, Error> {
        let files = if detail > Detail::Names {
            source_files(&mut pdb).unwrap_or_default()
        } else {
            FxHashMap::default()
        };
        let flags = TypeFormatterFlags::NO_FUNCTION_RETURN
            | TypeFormatterFlags::NO_MEMBER_FUNCTION_STATIC
            | TypeFormatterFlags::NO_ARGUMENTS
            | TypeFormatterFlags::NAME_ONLY;
        let data = ContextPdbData::try_from_pdb(pdb).or_damaged("list of streams")?;
        let streams = Streams::try_new(data, |data| data.make_context_with_formatter_flags(flags));
        Ok(Self { streams: streams.or_damaged("list of modules")?, detail, files })
    }

    fn function(&self, rva: u32) -> Option<Vec<Place>> {
        let at = |rva| self.streams.with_dependent(|_, lookup| lookup.find_function(rva)).ok()?;
        // Past a function's recorded end, the reader falls back on its public symbol, which has no size.
        let function =
            at(at(rva)?.start_rva).filter(|function| function.end_rva.is_none_or(|end| rva < end))?;
        Some(vec![Place::new(demangle::microsoft(&function.name?))])
    }

    fn places(&self, rva: u32) -> Option<Vec<Place>> {
        let place = |frame: pdb_addr2line::Frame<'_>| {
            let line = frame.file.zip(frame.line.filter(|&number| is_real(number))).map(|(path, number)| {
                let unlisted = || Arc::new(SourceFile { path: path.to_string(), ..SourceFile::default() });
                Line { file: self.files.get(&*path).cloned().unwrap_or_else(unlisted), number }
            });
            Some(Place { line, ..Place::new(demangle::microsoft(&frame.function?)) })
        };
        self.streams.with_dependent(|_, lookup| {
            lookup.find_frames(rva).ok()??.frames.into_iter().rev().map(place).collect()
        })
    }
}

impl Resolver for NativePdb {
    fn resolve(&mut self, address: u64) -> Answer {
        let rva = u32::try_from(address).map_err(|_| Unknown::NoSymbol)?;
        let find = || {
            let function = self.function(rva)?;
            let detailed = if self.detail > Detail::Names { self.places(rva) } else { None };
            Some(detailed.filter(|places| !places.is_empty()).unwrap_or(function))
        };
        contained(find).ok().flatten().ok_or(Unknown::NoSymbol)
    }
}

/// Compilers mark the code that they made up with these numbers.
fn is_real(line: u32) -> bool {
    !matches!(line, 0 | 0xf0_0f00 | 0xfe_efee)
}

fn source_files(pdb: &mut Pdb) -> pdb_addr2line::pdb::Result<FxHashMap<String, Arc<SourceFile>>> {
    let (strings, information) = (pdb.string_table()?, pdb.debug_information()?);
    let mut modules = information.modules()?;
    let mut by_path = FxHashMap::default();
    while let Some(module) = modules.next()? {
        let Some(module) = pdb.module_info(&module)? else { continue };
        let Ok(program) = module.line_program() else { continue };
        let mut files = program.files();
        while let Some(file) = files.next()? {
            let checksum = match file.checksum {
                FileChecksum::Md5(hash) => Checksum::Md5(BuildId(hash.to_vec())),
                FileChecksum::Sha1(hash) => Checksum::Sha1(BuildId(hash.to_vec())),
                FileChecksum::Sha256(hash) => Checksum::Sha256(BuildId(hash.to_vec())),
                FileChecksum::None => continue,
            };
            by_path.entry(file.name.to_string_lossy(&strings)?.into_owned()).or_insert_with_key(
                |path: &String| {
                    Arc::new(SourceFile {
                        path: path.clone(),
                        checksum: Some(checksum),
                        ..SourceFile::default()
                    })
                },
            );
        }
    }
    Ok(by_path)
}
