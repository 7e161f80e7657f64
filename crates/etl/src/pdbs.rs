//! The PDBs that come with a capture, which for NGEN images exist nowhere else.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use perfbridge_archive::Unzip;
use perfbridge_symbolizer::{Detail, Found, ModuleFinder, Wanted, symbolize};
use perfbridge_trace::{Module, PdbIdentity, SymbolSource, Trace};

use crate::capture::file_name;

/// Names what `pdbs` can, with lines, since they are out of reach once the capture is closed.
pub(crate) fn apply(pdbs: &dyn ModuleFinder, trace: &mut Trace) {
    symbolize(trace, pdbs, Detail::Lines);
    // Unless one of these was refused, the reason for missing names is for the symbol path to give.
    for module in trace
        .modules
        .rows_mut()
        .iter_mut()
        .filter(|module| matches!(module.symbols, SymbolSource::Missing(_)))
    {
        let wanted = module.identity.native_pdb.clone().map(Wanted::WindowsPdb);
        if wanted.is_none_or(|wanted| pdbs.find(module, &wanted).next().is_none()) {
            module.symbols = SymbolSource::NotSought;
        }
    }
}

/// The places of a PDB within a folder, in lower case: as in a symbol store, or loose.
fn places(wanted: &Wanted) -> Vec<String> {
    let (Wanted::WindowsPdb(pdb) | Wanted::PortablePdb(pdb)) = wanted else { return Vec::new() };
    let PdbIdentity { path, guid, age } = pdb;
    let name = file_name(path).to_lowercase();
    vec![format!("{name}/{}{age:x}/{name}", guid.digits()), name]
}

/// Those in the capture's zip file, in whichever folder. Only the wanted ones are ever unpacked.
pub(crate) struct Zipped<'a, R>(Mutex<&'a mut Unzip<R>>);

impl<'a, R: Read + Seek> Zipped<'a, R> {
    pub(crate) fn new(zip: &'a mut Unzip<R>) -> Self {
        Self(Mutex::new(zip))
    }

    fn open(&self, place: &str) -> Option<Found> {
        let mut zip = self.0.lock().ok()?;
        let is_there = |path: &str| {
            let folder = path.to_lowercase().strip_suffix(place).map(str::to_owned);
            folder.is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        };
        let index = zip.find(is_there)?;
        let origin = format!("{} in the capture's zip file", zip.name(index));
        Some(Found { file: Arc::new(zip.bytes(index).ok()?), origin })
    }
}

impl<R: Read + Seek + Send> ModuleFinder for Zipped<'_, R> {
    fn find<'a>(&'a self, _: &'a Module, wanted: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        Box::new(places(wanted).into_iter().filter_map(|place| self.open(&place)))
    }
}

/// Those in the folders where WPR and PerfView leave them.
pub(crate) struct Beside(Vec<PathBuf>);

impl Beside {
    pub(crate) fn new(folder: &Path, log_name: &str) -> Self {
        let log = log_name.to_lowercase();
        let stem = log.strip_suffix(".etl").unwrap_or(&log);
        let names = [
            format!("{log}.ngenpdb"),
            format!("{log}.ngenpdbs"),
            format!("{stem}.ngenpdb"),
            "symbols".into(),
        ];
        let stores = names.iter().filter_map(|name| child(folder, name));
        Self(stores.chain([folder.to_owned()]).collect())
    }
}

/// Windows ignores letter case, so its folders keep no particular one. Since the answer comes from a listing,
/// no name in a capture can lead out of the folder.
fn child(folder: &Path, lower_case_name: &str) -> Option<PathBuf> {
    let mut entries = folder.read_dir().ok()?.flatten();
    let entry =
        entries.find(|entry| entry.file_name().to_string_lossy().to_lowercase() == lower_case_name)?;
    Some(entry.path())
}

impl ModuleFinder for Beside {
    fn find<'a>(&'a self, _: &'a Module, wanted: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        let open = |folder: &Path, place: String| {
            Found::open(&place.split('/').try_fold(folder.to_owned(), |folder, name| child(&folder, name))?)
        };
        Box::new(
            self.0.iter().flat_map(move |folder| {
                places(wanted).into_iter().filter_map(move |place| open(folder, place))
            }),
        )
    }
}
