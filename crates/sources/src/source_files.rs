//! From a source file as debug information describes it to its text.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfbridge_symbolizer::{Found, SharedFile};
use perfbridge_trace::{BuildId, SourceFile};
use serde::Serialize;
use sha2::Digest;

use crate::folder::Folder;
use crate::http::{Request, is_url};
use crate::keys::Key;
use crate::{Client, checksum, store};

/// The largest source file that is read.
const MAX_SOURCE: u64 = 16 << 20;

/// A source file's content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceText {
    /// The text.
    pub text: String,
    /// Its path or URL, for people to read.
    pub origin: String,
    /// Whether it is what was compiled.
    pub agreement: Agreement,
}

/// What the compiler's checksum says of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Agreement {
    /// It is the text that was compiled, but perhaps for line ends and encoding.
    Matches,
    /// It is another version, so its lines may be off.
    Differs,
    /// The compiler recorded no checksum.
    Unchecked,
}

/// Finds source: embedded in the PDB, below some folders, at its path at build time, or through Source Link.
pub struct SourceFiles {
    folders: Vec<Folder>,
    source_link: Option<Arc<Client>>,
    cache: Option<PathBuf>,
    is_confined: bool,
}

impl SourceFiles {
    /// Downloads nothing.
    pub fn new(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            folders: folders.into_iter().map(Folder::new).collect(),
            source_link: None,
            cache: None,
            is_confined: false,
        }
    }

    /// Reads no file outside the folders, whatever path a capture names.
    pub fn confined(self) -> Self {
        Self { is_confined: true, ..self }
    }

    /// Also downloads from the URLs that a capture's PDBs give.
    pub fn with_source_link(self, client: Arc<Client>, cache: Option<PathBuf>) -> Self {
        Self { source_link: Some(client), cache, ..self }
    }

    /// The first text that fits the checksum, or else the likeliest that does not.
    pub fn text(&self, file: &SourceFile) -> Option<SourceText> {
        if let Some(text) = file.embedded.as_ref().map(|text| checksum::decode(text.as_bytes())) {
            return Some(SourceText {
                text,
                origin: "embedded in the PDB".into(),
                agreement: Agreement::Matches,
            });
        }
        let open = |path: PathBuf| read(Found::open(&path)?, file);
        let by_path = self.folders.iter().flat_map(|folder| folder.endings(&file.path)).filter_map(open);
        // Of several files of one name, only the checksum can tell the right one.
        let by_name = self.folders.iter().flat_map(|folder| {
            let paths = folder.namesakes(&file.path);
            let texts = paths.iter().cloned().filter_map(open);
            texts.filter(move |text| paths.len() == 1 || text.agreement == Agreement::Matches)
        });
        let as_built = (!self.is_confined).then_some(&file.path).into_iter();
        let as_built = as_built.filter_map(|path| read(Found::open_local(path)?, file));
        let linked = self.linked(file).filter_map(|found| read(found, file));

        let mut likeliest = None;
        for text in by_path.chain(by_name).chain(as_built).chain(linked) {
            if text.agreement != Agreement::Differs {
                return Some(text);
            }
            likeliest.get_or_insert(text);
        }
        likeliest
    }

    /// The cached copy, then a fresh one.
    fn linked<'a>(&'a self, file: &'a SourceFile) -> impl Iterator<Item = Found> + 'a {
        let url = file.url.as_deref().filter(|url| is_url(url));
        self.source_link.as_ref().zip(url).into_iter().flat_map(move |(client, url)| {
            let id = format!("source-{}", BuildId(sha2::Sha256::digest(url)[..20].to_vec()));
            let (key, cache): (_, Option<&Path>) = (Key::new(&file.path, id), self.cache.as_deref());
            let cached = cache.zip(key.as_ref()).and_then(|(cache, key)| store::find(cache, key));
            let fresh = std::iter::once_with(move || {
                let (key, server) = (key?, url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end]));
                let request = Request { server, url, name: key.components()[0], max_size: MAX_SOURCE };
                let is_right = |found: &_| {
                    content(found).is_some_and(|bytes| agreement(file, &bytes) == Agreement::Matches)
                };
                store::download(client, &request, cache, &key, is_right)
            });
            cached.into_iter().chain(fresh.flatten())
        })
    }
}

fn read(found: Found, file: &SourceFile) -> Option<SourceText> {
    let bytes = content(&found.file)?;
    Some(SourceText {
        text: checksum::decode(&bytes),
        origin: found.origin,
        agreement: agreement(file, &bytes),
    })
}

fn content(file: &SharedFile) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(file.size()).filter(|&size| size <= MAX_SOURCE)? as usize];
    file.read_exact_at(&mut bytes, 0).ok().map(|()| bytes)
}

fn agreement(file: &SourceFile, bytes: &[u8]) -> Agreement {
    match &file.checksum {
        None => Agreement::Unchecked,
        Some(sum) if checksum::matches(sum, bytes) => Agreement::Matches,
        Some(_) => Agreement::Differs,
    }
}
