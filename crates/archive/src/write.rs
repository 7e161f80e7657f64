//! Writes an archive.

use std::io::{self, BufWriter, Cursor, Read, Seek, Write};

use perfbridge_trace::Trace;
use serde::Serialize;

use crate::batch::Batch;
use crate::layout::{self, MANIFEST, Manifest, PERFVIEW_TEXT, SAMPLES, TABLES};
use crate::perfview::TextWriter;
use crate::{Error, SampleWriter, VERSION, Zip};

/// A trace whose bulk is not in memory.
pub struct Streamed<'a, S> {
    /// Everything but the stacks, the samples and the attachments' bytes.
    pub tables: &'a Trace,
    /// What a [`SampleWriter`] wrote. It is read twice, from its start.
    pub samples: S,
    /// The content of each of the tables' attachments, in their order.
    pub attachments: Vec<Box<dyn Read + 'a>>,
}

/// Writes `trace` under the folder `NAME.trace`, and says what PerfView will not see of it.
pub fn write(out: impl Write, name: &str, trace: &Trace) -> Result<Vec<String>, Error> {
    let mut samples = SampleWriter::new(Cursor::new(Vec::new()));
    samples.write_batch(&trace.stacks, &trace.views)?;
    let attachments = trace.attachments.iter().map(|file| Box::new(file.bytes.as_slice()) as _).collect();
    write_streamed(out, name, Streamed { tables: trace, samples: samples.finish()?, attachments })
}

/// [`write`], holding only one batch in memory.
pub fn write_streamed(
    out: impl Write,
    name: &str,
    trace: Streamed<impl Read + Seek>,
) -> Result<Vec<String>, Error> {
    let Streamed { tables, mut samples, attachments } = trace;
    if attachments.len() != tables.attachments.len() {
        return Err(Error::damaged(TABLES, "it lists other attachments than were given"));
    }
    let mut archive = Archive { zip: Zip::new(out), folder: layout::folder(name) };

    // PerfView opens the first entry whose name ends in `.data.txt`.
    let entry = archive.zip.repetitive_entry(&format!("{}{PERFVIEW_TEXT}", archive.folder))?;
    let mut text = TextWriter::new(entry, tables);
    samples.rewind()?;
    while let Some(batch) = Batch::read(&mut samples, tables)? {
        text.write_batch(&batch)?;
    }
    let left_out = text.finish()?;

    let writer = concat!("perfbridge ", env!("CARGO_PKG_VERSION")).to_owned();
    archive.json(MANIFEST, &Manifest { version: VERSION, writer })?;
    archive.json(TABLES, tables)?;
    samples.rewind()?;
    io::copy(&mut samples, &mut archive.entry(SAMPLES)?)?;
    for (index, (attachment, mut content)) in tables.attachments.iter().zip(attachments).enumerate() {
        io::copy(&mut content, &mut archive.entry(&layout::attachment(index, &attachment.name))?)?;
    }
    archive.zip.finish()?;
    Ok(left_out)
}

struct Archive<W: Write> {
    zip: Zip<W>,
    folder: String,
}

impl<W: Write> Archive<W> {
    fn entry(&mut self, path: &str) -> Result<impl Write, Error> {
        self.zip.entry(&format!("{}{path}", self.folder))
    }

    fn json(&mut self, path: &str, value: &impl Serialize) -> Result<(), Error> {
        let mut out = BufWriter::with_capacity(1 << 16, self.entry(path)?);
        serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(())
    }
}
