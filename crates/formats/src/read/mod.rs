//! Recognises a capture by its content, and hands it to its reader.

pub(crate) mod document;
mod expansion;
mod gzip;
pub(crate) mod json;
pub(crate) mod recognise;
mod salvage;
pub(crate) mod text;
pub(crate) mod zipped;

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use perfbridge_symbolizer::{LocalFiles, ModuleFinder};
use perfbridge_trace::{Trace, View};

use self::expansion::OuterSize;
use self::recognise::Kind;
use crate::{Error, folded, limits, perf, perfview, pprof, speedscope};

/// The note for a file that ends too early.
pub(crate) const CUT_SHORT: &str =
    "The file is cut short. What it holds was read; copy it again for the rest.";

/// What makes a trace of an ETL capture. A trace holds only some of its events, so this is where to get them all.
pub type EtlReader<'a> = &'a dyn Fn(perfbridge_etl::Capture<'_>) -> Result<Trace, perfbridge_etl::Error>;

/// Reads a capture in any format. `path` names it, and finds the files that belong beside it.
///
/// What a reader should be warned of is in the captures' notes.
pub fn read(path: &Path, file: impl Read + Seek + Send) -> Result<Trace, Error> {
    read_with(path, file, &|mut capture| capture.read(), &LocalFiles)
}

/// [`read`], with another use for an ETL capture, and more places for the binaries that `perf.data` needs.
pub fn read_with(
    path: &Path,
    mut file: impl Read + Seek + Send,
    etl: EtlReader<'_>,
    finder: &dyn ModuleFinder,
) -> Result<Trace, Error> {
    let outer_size = &OuterSize::default();
    outer_size.add(file.seek(SeekFrom::End(0))?);
    file.rewind()?;
    let reading = Reading { depth: 0, outer_size, etl, finder };
    finish(path, Input { path: Some(path), content: Content::File(Box::new(file)), reading }.read()?)
}

/// [`read`], from a pipe. A format that needs to seek goes through a temporary file.
pub fn read_stream(name: &str, stream: impl Read + Send) -> Result<Trace, Error> {
    read_stream_with(name, stream, &|mut capture| capture.read(), &LocalFiles)
}

/// [`read_with`], from a pipe.
pub fn read_stream_with(
    name: &str,
    stream: impl Read + Send,
    etl: EtlReader<'_>,
    finder: &dyn ModuleFinder,
) -> Result<Trace, Error> {
    let outer_size = &OuterSize::default();
    let content = Content::Stream(Box::new(outer_size.measure(stream)));
    let reading = Reading { depth: 0, outer_size, etl, finder };
    finish(Path::new(name), Input { path: None, content, reading }.read()?)
}

fn finish(path: &Path, mut trace: Trace) -> Result<Trace, Error> {
    let size = |view: &View| view.samples.iter().map(|sample| u128::from(sample.weight.unsigned_abs())).sum();
    if let Some(view) = trace.views.iter().find(|view| limits::TOTAL_WEIGHT < size(view)) {
        return Err(Error::TooHeavy(view.kind.to_string()));
    }
    for capture in trace.captures.rows_mut().iter_mut().filter(|capture| capture.name.is_empty()) {
        capture.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    }
    Ok(trace)
}

/// Adds a note to the first capture, unless it is there.
pub(crate) fn note(trace: &mut Trace, text: &str) {
    let notes = trace.captures.rows_mut().first_mut().map(|capture| &mut capture.notes);
    if let Some(notes) = notes.filter(|notes| notes.iter().all(|note| note != text)) {
        notes.push(text.to_owned());
    }
}

pub(crate) trait Seekable: Read + Seek + Send {}
impl<T: Read + Seek + Send> Seekable for T {}

pub(crate) type Stream<'a> = Box<dyn Read + Send + 'a>;

enum Content<'a> {
    File(Box<dyn Seekable + 'a>),
    Stream(Stream<'a>),
}

/// Bytes that may be a capture.
pub(crate) struct Input<'a> {
    /// Where the file lies, unless it came from a pipe or out of another file.
    pub(crate) path: Option<&'a Path>,
    content: Content<'a>,
    reading: Reading<'a>,
}

/// What passes from a packed file to the one inside it.
#[derive(Clone, Copy)]
struct Reading<'a> {
    /// The layers of zip and gzip around it.
    depth: usize,
    outer_size: &'a OuterSize,
    etl: EtlReader<'a>,
    finder: &'a dyn ModuleFinder,
}

impl<'a> Input<'a> {
    fn read(mut self) -> Result<Trace, Error> {
        if self.reading.depth > limits::NESTING {
            return Err(Error::Unsupported(format!(
                "it is packed more than {} times; unpack it",
                limits::NESTING
            )));
        }
        match recognise::kind(&self.head()?)? {
            Kind::Gzip => gzip::read(self),
            Kind::Zip => zipped::read(self),
            Kind::Nettrace => Ok(perfbridge_clr::read_nettrace(self.stream())?),
            Kind::Etl => Ok((self.reading.etl)(perfbridge_etl::Capture::open(self.path, self.seekable()?)?)?),
            Kind::PerfData => perf::data::read(self),
            Kind::PerfScript => perf::script::read(self.stream(), perf::script::Context::default()),
            Kind::PerfViewXml => perfview::read_xml(self.stream()),
            Kind::PerfViewJson => perfview::read_json(self.stream()),
            Kind::Speedscope => speedscope::read(self.stream()),
            Kind::Folded => folded::read(self.stream()),
            Kind::Pprof => pprof::read(self.stream()),
        }
    }

    fn unpacked(stream: impl Read + Send + 'a, outer: Reading<'a>) -> Self {
        let reading = Reading { depth: outer.depth + 1, ..outer };
        Self { path: None, content: Content::Stream(Box::new(outer.outer_size.bound(stream))), reading }
    }

    /// The first bytes, which will be read again.
    pub(crate) fn head(&mut self) -> io::Result<Vec<u8>> {
        match &mut self.content {
            Content::File(file) => {
                let head = recognise::head(file)?;
                file.rewind()?;
                Ok(head)
            }
            Content::Stream(stream) => {
                let head = recognise::head(stream)?;
                let rest = std::mem::replace(stream, Box::new(io::empty()));
                *stream = Box::new(Cursor::new(head.clone()).chain(rest));
                Ok(head)
            }
        }
    }

    pub(crate) fn finder(&self) -> &'a dyn ModuleFinder {
        self.reading.finder
    }

    pub(crate) fn stream(self) -> Stream<'a> {
        match self.content {
            Content::File(file) => file,
            Content::Stream(stream) => stream,
        }
    }

    pub(crate) fn seekable(self) -> io::Result<Box<dyn Seekable + 'a>> {
        match self.content {
            Content::File(file) => Ok(file),
            Content::Stream(stream) => spooled(stream),
        }
    }
}

/// A copy of `stream` in a temporary file.
pub(crate) fn spooled(mut stream: impl Read) -> io::Result<Box<dyn Seekable>> {
    let mut file = temporary_file()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind()?;
    Ok(Box::new(file))
}

fn temporary_file() -> io::Result<std::fs::File> {
    tempfile::tempfile().map_err(|error| {
        let folder = std::env::temp_dir();
        io::Error::new(
            error.kind(),
            format!("no temporary file can be made in {}: {error}", folder.display()),
        )
    })
}
