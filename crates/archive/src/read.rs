//! Reads an archive back into a [`Trace`].

use std::io::{Read, Seek};

use perfbridge_trace::{Id, StackId, Trace};
use serde::de::DeserializeOwned;

use crate::batch::Batch;
use crate::layout::{self, MANIFEST, Manifest, OWN_FOLDER, PERFVIEW_TEXT, SAMPLES, TABLES};
use crate::{Error, Unzip, VERSION, limits};

/// Reads and validates an archive of this version or an earlier one.
pub fn read(input: impl Read + Seek) -> Result<Trace, Error> {
    read_unzipped(&mut Unzip::new(input)?)
}

/// Whether a zip file is one of our archives, and not, say, perfcollect's.
pub fn is_archive(zip: &Unzip<impl Read + Seek>) -> bool {
    zip.find(|path| path.ends_with(MANIFEST)).is_some()
}

/// Whether `input` is a whole archive and holds nothing else, so that writing it anew loses nothing.
pub fn is_rewritable(input: impl Read + Seek) -> bool {
    let Ok(zip) = Unzip::new(input) else { return false };
    zip.find(|path| path.ends_with(MANIFEST)).is_some_and(|manifest| {
        let Entries(entries) = Entries::beside(&zip, manifest);
        entries.len() == zip.files().count()
            && entries.iter().all(|(path, _)| path == PERFVIEW_TEXT || path.starts_with(OWN_FOLDER))
    })
}

/// [`read`], for a zip file that is already open.
pub fn read_unzipped(zip: &mut Unzip<impl Read + Seek>) -> Result<Trace, Error> {
    let manifest = zip.find(|path| path.ends_with(MANIFEST)).ok_or(Error::Foreign)?;
    let Manifest { version, .. } = json(zip, manifest)?;
    if version > VERSION {
        return Err(Error::NewerVersion(version));
    }
    let entries = Entries::beside(zip, manifest);
    let mut trace: Trace = json(zip, entries.starting_with(TABLES)?)?;
    let most = limits::CAPTURES_AND_NOTES;
    if trace.captures.rows().iter().map(|capture| 1 + capture.notes.len()).sum::<usize>() > most {
        return Err(Error::damaged(TABLES, format_args!("it has more than {most} captures and notes")));
    }
    trace.validate().map_err(Error::Invalid)?;
    for (index, attachment) in trace.attachments.iter_mut().enumerate() {
        attachment.bytes = zip.bytes(entries.starting_with(&layout::attachment_prefix(index))?)?;
    }

    let (mut samples, _) = zip.open(entries.starting_with(SAMPLES)?)?;
    while let Some(batch) = Batch::read(&mut samples, &trace)? {
        append(&mut trace, batch);
    }
    for view in trace.views.iter_mut().filter(|view| !view.samples.is_sorted_by_key(|sample| sample.time)) {
        view.samples.sort_by_key(|sample| sample.time);
    }
    Ok(trace)
}

/// The files in the manifest's folder, wherever repacking has moved it, ordered by their paths from there.
struct Entries(Vec<(String, usize)>);

impl Entries {
    fn beside(zip: &Unzip<impl Read + Seek>, manifest: usize) -> Self {
        let path = zip.name(manifest);
        let folder = &path[..path.len() - MANIFEST.len()];
        let relative =
            |(index, path): (usize, &str)| Some((path.strip_prefix(folder)?.to_lowercase(), index));
        let mut entries: Vec<_> = zip.files().filter_map(relative).collect();
        entries.sort();
        Self(entries)
    }

    fn starting_with(&self, prefix: &str) -> Result<usize, Error> {
        let first = self.0.get(self.0.partition_point(|(path, _)| path.as_str() < prefix));
        let found = first.filter(|(path, _)| path.starts_with(prefix));
        found.map(|&(_, index)| index).ok_or_else(|| Error::damaged(prefix, "it is missing"))
    }
}

fn json<T: DeserializeOwned>(zip: &mut Unzip<impl Read + Seek>, index: usize) -> Result<T, Error> {
    let (text, most) = (zip.bytes(index)?, zip.allowance(index)? / limits::BYTES_PER_VALUE);
    // Commas count the values closely enough, and before any is built.
    if text.iter().filter(|&&byte| byte == b',').count() as u64 > most {
        let cause = format!("it has more than {most} values, which no capture of its size does");
        return Err(Error::damaged(zip.name(index), cause));
    }
    serde_json::from_slice(&text).map_err(|error| Error::damaged(zip.name(index), error))
}

fn append(trace: &mut Trace, mut batch: Batch) {
    if trace.stacks.is_empty() {
        trace.stacks = batch.stacks;
    } else {
        let mut ids: Vec<StackId> = Vec::with_capacity(batch.stacks.len());
        for node in batch.stacks.rows() {
            ids.push(trace.stacks.call(node.caller.map(|caller| ids[caller.index()]), node.frame));
        }
        for sample in batch.views.iter_mut().flatten() {
            sample.stack = sample.stack.map(|stack| ids[stack.index()]);
        }
    }
    for (view, mut samples) in trace.views.iter_mut().zip(batch.views) {
        if view.samples.is_empty() { view.samples = samples } else { view.samples.append(&mut samples) }
    }
}
