//! The one way by which every command gets a [`Trace`].

use std::path::Path;

use anyhow::{Result, bail};
use perfbridge_trace::Trace;

/// The flags that say how a capture is read and named.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct InputArgs {}

impl InputArgs {
    /// Reads the capture at `path`, whatever its format.
    pub(crate) fn load(&self, path: &Path) -> Result<Trace> {
        bail!("{}: the format is not one that the converter reads", path.display())
    }
}
