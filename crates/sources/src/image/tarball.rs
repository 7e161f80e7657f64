//! Lists a tarball, plain or compressed. Nothing is ever written under a name that it gives.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;

use perfbridge_symbolizer::{SharedFile, Stream, slice};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use tar::EntryType;

use super::tree::Node;

/// The most that one tarball may take in the temporary folder.
const MAX_UNPACKED: u64 = 32 << 30;
const MAX_ENTRIES: usize = 4 << 20;

/// Which files of a compressed tarball are unpacked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    Everything,
    Symbols,
}

/// Each entry's path and what it is, in order.
pub(super) fn entries(tarball: &SharedFile, keep: Keep) -> io::Result<Vec<(String, Node)>> {
    let mut reader = BufReader::with_capacity(64 << 10, Stream::new(tarball));
    let listed = match reader.fill_buf()? {
        [] => Err(io::Error::other("it is empty")),
        [0x1f, 0x8b, ..] => unpack(flate2::bufread::MultiGzDecoder::new(reader), keep),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => unpack(Zstd { source: reader, frame: FrameDecoder::new() }, keep),
        start if start.get(257..262) != Some(b"ustar") && start.iter().any(|&byte| byte != 0) => {
            Err(io::Error::other("it is no tarball, plain or compressed with gzip or zstd"))
        }
        _ => list(tar::Archive::new(Stream::new(tarball)).entries_with_seek()?, |entry| {
            let content = slice(tarball, entry.raw_file_position(), entry.size());
            content.map(Node::File).ok_or(io::ErrorKind::UnexpectedEof.into())
        }),
    };
    listed.map_err(|error| {
        if error.kind() == io::ErrorKind::UnexpectedEof { io::Error::other("it is cut off") } else { error }
    })
}

/// Files are read at random, so they are unpacked one after another into a temporary file that has no name.
fn unpack(decoder: impl Read, keep: Keep) -> io::Result<Vec<(String, Node)>> {
    let spool = Arc::new(tempfile::tempfile()?);
    let shared: SharedFile = spool.clone();
    list(tar::Archive::new(decoder).entries()?, |entry| {
        let (size, mut magic) = (entry.size(), Vec::new());
        entry.take(4).read_to_end(&mut magic)?;
        if keep == Keep::Symbols && !may_have_symbols(&entry.path_bytes(), &magic) {
            return Ok(Node::Other);
        }
        let start = (&*spool).stream_position()?;
        if start.saturating_add(size) > MAX_UNPACKED {
            return Err(io::Error::other(format!("it unpacks to more than {} GB", MAX_UNPACKED >> 30)));
        }
        let mut content =
            BufReader::with_capacity(size.min(256 << 10) as usize + 1, magic.as_slice().chain(entry));
        io::copy(&mut content, &mut &*spool)?;
        slice(&shared, start, size).map(Node::File).ok_or(io::ErrorKind::UnexpectedEof.into())
    })
}

/// ELF, PE, portable and Windows PDBs, and crossgen's maps.
fn may_have_symbols(path: &[u8], magic: &[u8]) -> bool {
    matches!(magic, b"\x7fELF" | [b'M', b'Z', ..] | b"BSJB" | b"Micr")
        || path.ends_with(b".r2rmap")
        || path.ends_with(b"}.map")
}

fn list<R: Read>(
    entries: tar::Entries<'_, R>,
    mut file: impl FnMut(&mut tar::Entry<'_, R>) -> io::Result<Node>,
) -> io::Result<Vec<(String, Node)>> {
    let mut listed = Vec::new();
    for entry in entries {
        let mut entry = entry?;
        let target = || String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let node = match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous => file(&mut entry)?,
            EntryType::Directory => Node::Folder,
            EntryType::Symlink => Node::Symlink(target()),
            EntryType::Link => Node::HardLink(target()),
            _ => Node::Other,
        };
        listed.push((String::from_utf8_lossy(&entry.path_bytes()).into_owned(), node));
        if listed.len() > MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} files")));
        }
    }
    Ok(listed)
}

/// Layers that can be fetched in parts have many frames, with metadata in skippable ones.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
                    .map_err(io::Error::other)?;
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                match self.frame.reset(&mut self.source) {
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length,
                        ..
                    })) => {
                        io::copy(&mut self.source.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    started => started.map_err(io::Error::other)?,
                }
            }
        }
        self.frame.read(buffer)
    }
}
