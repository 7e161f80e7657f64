//! Asks each place in turn for a module's files.

use std::collections::BTreeSet;
use std::iter::{once, once_with};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use perfbridge_symbolizer::{Found, LocalFiles, ModuleFinder, Wanted};
use perfbridge_trace::{Frame, Module, Symbol, SymbolSource, Trace, Unknown};

use crate::folder::Folder;
use crate::http::Request;
use crate::image::Image;
use crate::keys::{self, Key};
use crate::{Client, ImageError, Place, store};

/// The largest symbol file that is downloaded.
const MAX_DOWNLOAD: u64 = 8 << 30;

type Candidates<'a> = Box<dyn Iterator<Item = Found> + 'a>;

/// This machine's own files, then a list of places. Nothing is offered for a module that has no identity.
pub struct SymbolSources {
    sources: Vec<Source>,
    client: Arc<Client>,
    /// The paths of the modules for which every candidate for a file of symbols was refused.
    exhausted: Mutex<BTreeSet<String>>,
}

enum Source {
    Folder(Folder),
    Store(PathBuf),
    Server { url: String, cache: Option<PathBuf>, is_debuginfod: bool },
    Image(Image),
}

impl SymbolSources {
    /// Reads the images among `places`. Downloads go into `cache`, unless a place has its own.
    pub fn new(places: Vec<Place>, cache: Option<&Path>, client: Arc<Client>) -> Result<Self, ImageError> {
        let default = || cache.map(Path::to_owned);
        let source = |place| {
            Ok(match place {
                Place::Folder(root) => Source::Folder(Folder::new(root)),
                Place::Store(root) => Source::Store(root),
                Place::Server { url, cache } => {
                    Source::Server { url, cache: cache.or_else(default), is_debuginfod: false }
                }
                Place::Debuginfod(url) => Source::Server { url, cache: default(), is_debuginfod: true },
                Place::Image(path) => Source::Image(Image::open(&path)?),
            })
        };
        Ok(Self {
            sources: places.into_iter().map(source).collect::<Result<_, _>>()?,
            client,
            exhausted: Mutex::default(),
        })
    }

    /// The names of the modules that have unnamed frames because no place had their symbols.
    pub fn misses<'t>(&self, trace: &'t Trace) -> BTreeSet<&'t str> {
        let exhausted = self.exhausted.lock().unwrap_or_else(PoisonError::into_inner);
        let unnamed = trace.frames.iter().filter_map(|(id, frame)| match (frame, trace.symbols.get(id)) {
            (Frame::Address { module, .. }, Symbol::Unknown(Unknown::NoFile | Unknown::NoSymbol)) => {
                Some(&trace.modules[*module])
            }
            _ => None,
        });
        let was_missed = |module: &&Module| {
            matches!(module.symbols, SymbolSource::Missing(_)) || exhausted.contains(&module.path)
        };
        unnamed.filter(was_missed).map(|module| module.name.as_str()).collect()
    }
}

impl ModuleFinder for SymbolSources {
    fn find<'a>(&'a self, module: &'a Module, wanted: &'a Wanted) -> Candidates<'a> {
        if !wanted.is_identifiable(module) {
            return Box::new(std::iter::empty());
        }
        let query = Query { module, wanted };
        let at_hand = self.sources.iter().flat_map(move |source| source.at_hand(query));
        let downloaded = self.sources.iter().flat_map(move |source| source.downloads(query, &self.client));
        let end = once_with(move || {
            if matches!(wanted, Wanted::DebugFile { .. } | Wanted::WindowsPdb(_)) {
                self.exhausted.lock().unwrap_or_else(PoisonError::into_inner).insert(module.path.clone());
            }
            None
        });
        Box::new(LocalFiles.find(module, wanted).chain(at_hand).chain(downloaded).chain(end.flatten()))
    }
}

#[derive(Clone, Copy)]
struct Query<'a> {
    module: &'a Module,
    wanted: &'a Wanted,
}

impl<'a> Query<'a> {
    fn keys(self) -> Vec<Key> {
        Key::spellings(self.module, self.wanted)
    }

    /// A copy of the module that was never stripped serves as its debug file.
    fn paths(self) -> Vec<String> {
        let unstripped = matches!(self.wanted, Wanted::DebugFile { .. }).then(|| self.module.path.clone());
        self.wanted.paths(self.module).into_iter().chain(unstripped).collect()
    }

    fn in_store(self, root: &Path) -> Candidates<'a> {
        Box::new(self.keys().first().and_then(|key| store::find(root, key)).into_iter())
    }

    fn in_folder(self, folder: &'a Folder) -> Candidates<'a> {
        let by_path = self.paths().into_iter().flat_map(|path| folder.endings(&path));
        let by_name = self.paths().into_iter().flat_map(|path| folder.namesakes(&path).to_vec());
        Box::new(
            self.in_store(folder.root()).chain(by_path.chain(by_name).filter_map(|path| Found::open(&path))),
        )
    }
}

impl Source {
    /// What it has without the network. Identity decides, so it is safe to try all of that first.
    fn at_hand<'a>(&'a self, query: Query<'a>) -> Candidates<'a> {
        match self {
            Self::Folder(folder) => query.in_folder(folder),
            Self::Store(root) | Self::Server { cache: Some(root), .. } => query.in_store(root),
            Self::Server { cache: None, .. } => Box::new(std::iter::empty()),
            Self::Image(image) => Box::new(image.find(query.paths())),
        }
    }

    fn downloads<'a>(&'a self, query: Query<'a>, client: &'a Client) -> Candidates<'a> {
        let (Query { module, wanted }, keys) = (query, query.keys());
        let (Self::Server { url: server, cache, is_debuginfod }, Some(key)) = (self, keys.first().cloned())
        else {
            return Box::new(std::iter::empty());
        };
        let urls: Vec<_> = if *is_debuginfod {
            once(keys::debuginfod_url(server, module, wanted)).flatten().collect()
        } else {
            keys.iter().map(|key| key.url(server)).collect()
        };
        let name = match wanted {
            Wanted::DebugFile { .. } | Wanted::SharedDebugFile { .. } => format!("{}.debug", module.name),
            _ => key.components()[0].to_owned(),
        };
        Box::new(urls.into_iter().filter_map(move |url| {
            let request = Request { server, url: &url, name: &name, max_size: MAX_DOWNLOAD };
            store::download(client, &request, cache.as_deref(), &key, |file| {
                wanted.verify(module, file).is_ok()
            })
        }))
    }
}
