//! The names of an archive's entries, and its version.

use serde::{Deserialize, Serialize};

/// The version of the format that this release writes. It reads this one and every earlier one.
pub const VERSION: u32 = 1;

pub(crate) const PERFVIEW_TEXT: &str = "perf.data.txt";
pub(crate) const OWN_FOLDER: &str = "perfbridge/";
pub(crate) const MANIFEST: &str = "perfbridge/manifest.json";
pub(crate) const TABLES: &str = "perfbridge/tables.json";
pub(crate) const SAMPLES: &str = "perfbridge/samples.bin";

/// The one entry whose shape no version may change.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) version: u32,
    #[serde(default)]
    pub(crate) writer: String,
}

/// The folder that holds every entry.
pub(crate) fn folder(name: &str) -> String {
    format!("{}.trace/", plain_file_name(name))
}

/// The number keeps apart two files of one name.
pub(crate) fn attachment(index: usize, name: &str) -> String {
    format!("{}{}", attachment_prefix(index), plain_file_name(name))
}

pub(crate) fn attachment_prefix(index: usize) -> String {
    format!("perfbridge/attachments/{index}-")
}

/// A name that unpacks inside its folder on every system.
pub fn plain_file_name(name: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    name.chars().take(100).map(plain).collect()
}
