//! Zip files as they reach us: perhaps repacked by another tool, perhaps hostile.

use std::io::{Read, Seek};

use zip::ZipArchive;

use crate::{Error, limits};

/// The files in a zip. Nothing is ever unpacked to disk, so no name can lead anywhere.
pub struct Unzip<R> {
    zip: ZipArchive<R>,
    files: Vec<(usize, String)>,
    largest_entry: u64,
}

impl<R: Read + Seek> Unzip<R> {
    /// Reads the zip's directory.
    pub fn new(input: R) -> Result<Self, Error> {
        let mut zip = ZipArchive::new(input)?;
        if zip.has_overlapping_files()? {
            return Err(Error::Zip("its entries overlap".into()));
        }
        let names = zip.file_names_raw().map(|name| String::from_utf8_lossy(name).replace('\\', "/"));
        let files = names.enumerate().filter(|(_, name)| !name.ends_with('/') && !is_desktop_litter(name));
        Ok(Self { files: files.collect(), zip, largest_entry: u64::MAX })
    }

    /// Refuses entries of more than `size` bytes, as befits a zip file that was itself packed.
    pub fn limit_entries(&mut self, size: u64) {
        self.largest_entry = size;
    }

    /// Each file's index and path, with `/` between folders.
    pub fn files(&self) -> impl Iterator<Item = (usize, &str)> {
        self.files.iter().map(|(index, name)| (*index, name.as_str()))
    }

    /// The index of the first file whose path, in lower case, is `wanted`.
    pub fn find(&self, wanted: impl Fn(&str) -> bool) -> Option<usize> {
        self.files().find(|(_, name)| wanted(&name.to_ascii_lowercase())).map(|(index, _)| index)
    }

    /// The path of a file.
    pub fn name(&self, index: usize) -> &str {
        self.files.binary_search_by_key(&index, |file| file.0).map_or("", |at| &self.files[at].1)
    }

    /// A file's content and its length, unless it expands past the [`limits`].
    pub fn open(&mut self, index: usize) -> Result<(impl Read + '_, u64), Error> {
        let name = self.name(index).to_owned();
        let allowance = self.allowance(index)?;
        let file = self.zip.by_index(index)?;
        let size = file.size();
        if size > allowance {
            return Err(Error::Bomb(name));
        }
        // The checksum is compared only by a read that passes the end.
        Ok((file.take(size.saturating_add(1)), size))
    }

    /// The most that a file may expand to.
    pub(crate) fn allowance(&mut self, index: usize) -> Result<u64, Error> {
        Ok(limits::expansion(self.zip.by_index_raw(index)?.compressed_size()).min(self.largest_entry))
    }

    /// A file's whole content.
    pub fn bytes(&mut self, index: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let read = self.open(index)?.0.read_to_end(&mut bytes);
        read.map_err(|error| Error::reading(self.name(index), error))?;
        Ok(bytes)
    }
}

/// What macOS adds when it packs a folder.
fn is_desktop_litter(path: &str) -> bool {
    path.split('/').any(|part| part == "__MACOSX" || part == ".DS_Store" || part.starts_with("._"))
}
