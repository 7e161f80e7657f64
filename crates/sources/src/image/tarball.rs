//! Lists a tarball, plain or compressed. Nothing is ever written under a name that it gives.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use perfbridge_symbolizer::{SharedFile, Stream, slice};
use tar::{Archive, EntryType};

use super::quota::Quota;
use super::tree::{Layer, Node};
use super::zstd::Zstd;

/// The most that one tarball may take in the temporary folder.
const MAX_UNPACKED: u64 = 32 << 30;
const MAX_ENTRIES: u64 = 4_000_000;
/// An entry's long names and extended attributes, which the tar reader holds in memory.
const MAX_HEADER: u64 = 1 << 20;
/// As on Linux.
const MAX_PATH: usize = 4096;

/// Which files of a compressed tarball are unpacked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    Everything,
    Symbols,
}

/// Each entry's path and what it is, in order. Whatever is decompressed counts against `expansion`.
pub(super) fn entries(tarball: &SharedFile, keep: Keep, expansion: &Quota) -> io::Result<Layer> {
    let mut reader = BufReader::with_capacity(64 << 10, Stream::new(tarball));
    let lister = Lister::new(MAX_ENTRIES);
    let listed = match reader.fill_buf()? {
        [] => Err(io::Error::other("it is empty")),
        [0x1f, 0x8b, ..] => lister.packed(expansion.meter(MultiGzDecoder::new(reader)), keep),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => lister.packed(expansion.meter(Zstd::new(reader)), keep),
        start if start.get(257..262) != Some(b"ustar") && start.iter().any(|&byte| byte != 0) => {
            Err(io::Error::other("it is no tarball, plain or compressed with gzip or zstd"))
        }
        _ => lister.plain(tarball),
    };
    listed.map_err(|error| {
        if error.kind() == io::ErrorKind::UnexpectedEof { io::Error::other("it is cut off") } else { error }
    })
}

struct Lister {
    entries: Quota,
    /// The bytes from here to the content of the next entry.
    until_next: Quota,
}

impl Lister {
    fn new(most_entries: u64) -> Self {
        Self {
            entries: Quota::new(most_entries, format!("it has more than {most_entries} files")),
            until_next: Quota::new(
                MAX_HEADER,
                format!("a file's header is larger than {} MiB", MAX_HEADER >> 20),
            ),
        }
    }

    fn plain(&self, tarball: &SharedFile) -> io::Result<Layer> {
        self.list(Archive::new(self.until_next.meter(Stream::new(tarball))).entries_with_seek()?, |entry| {
            file(tarball, entry.raw_file_position(), entry.size())
        })
    }

    /// Files are read at random, so they are unpacked one after another into a temporary file that has no name.
    fn packed(&self, mut decoder: impl Read, keep: Keep) -> io::Result<Layer> {
        let room = Quota::new(MAX_UNPACKED, format!("it unpacks to more than {} GiB", MAX_UNPACKED >> 30));
        let spool = Arc::new(tempfile::tempfile()?);
        let shared: SharedFile = spool.clone();
        let layer = self.list(Archive::new(self.until_next.meter(&mut decoder)).entries()?, |entry| {
            let (size, mut magic) = (entry.size(), Vec::new());
            entry.take(4).read_to_end(&mut magic)?;
            if keep == Keep::Symbols && !may_have_symbols(&entry.path_bytes(), &magic) {
                return Ok(Node::Other);
            }
            room.spend(size)?;
            let start = (&*spool).stream_position()?;
            let mut content =
                BufReader::with_capacity(size.min(256 << 10) as usize + 1, magic.as_slice().chain(entry));
            io::copy(&mut content, &mut &*spool)?;
            file(&shared, start, size)
        })?;
        // gzip's checksum lies past the tarball's end mark. A damaged file would keep its identity, and give wrong names.
        io::copy(&mut decoder, &mut io::sink())?;
        Ok(layer)
    }

    fn list<R: Read>(
        &self,
        entries: tar::Entries<'_, R>,
        mut file: impl FnMut(&mut tar::Entry<'_, R>) -> io::Result<Node>,
    ) -> io::Result<Layer> {
        let mut layer = Layer::new();
        for entry in entries {
            let mut entry = entry?;
            let kind = entry.header().entry_type();
            let stored = if kind.is_gnu_sparse() { entry.header().entry_size()? } else { entry.size() };
            self.entries.spend(1)?;
            self.until_next.renew(stored.saturating_add(MAX_HEADER));
            let target = || path(&entry.link_name_bytes().unwrap_or_default());
            let node = match kind {
                EntryType::Regular | EntryType::Continuous => file(&mut entry)?,
                EntryType::Directory => Node::Folder,
                EntryType::Symlink => Node::Symlink(target()?.into()),
                EntryType::Link => Node::HardLink(target()?.into()),
                _ => Node::Other,
            };
            layer.push((path(&entry.path_bytes())?, node));
        }
        Ok(layer)
    }
}

fn file(within: &SharedFile, start: u64, size: u64) -> io::Result<Node> {
    slice(within, start, size).map(Node::File).ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn path(bytes: &[u8]) -> io::Result<String> {
    if bytes.len() > MAX_PATH {
        return Err(io::Error::other(format!("a path is longer than {MAX_PATH} bytes")));
    }
    Ok(String::from_utf8_lossy(bytes).into_owned())
}

/// ELF, PE, portable and Windows PDBs, and crossgen's maps.
fn may_have_symbols(path: &[u8], magic: &[u8]) -> bool {
    matches!(magic, b"\x7fELF" | [b'M', b'Z', ..] | b"BSJB" | b"Micr")
        || path.ends_with(b".r2rmap")
        || path.ends_with(b"}.map")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_are_counted() {
        let mut builder = tar::Builder::new(Vec::new());
        for name in ["a", "b", "c"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            builder.append_data(&mut header, name, io::empty()).unwrap();
        }
        let tarball: SharedFile = Arc::new(builder.into_inner().unwrap());
        let count = |most| {
            Lister::new(most).plain(&tarball).map(|layer| layer.len()).map_err(|error| error.to_string())
        };
        assert_eq!([3, 2].map(count), [Ok(3), Err("it has more than 2 files".into())]);
    }
}
