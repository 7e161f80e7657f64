//! `collector recover`.

use std::path::PathBuf;

use anyhow::Result;

use crate::finish;
use crate::machine::ModuleFiles;
use crate::output::Output;
use crate::spool::Spool;

/// Finish the archive of a collector that was killed
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo collector recover shop   # makes shop.trace.zip from shop.trace.spool")]
pub(crate) struct Args {
    /// The NAME that it was given; NAME.trace.spool must lie there
    name: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    recover(&Output::new(&args.name)?)
}

pub(super) fn recover(output: &Output) -> Result<()> {
    let spool = Spool::open(output)?;
    let files = ModuleFiles::afterwards(spool.is_from_this_boot());
    let note = "Recovered from the spool of a collector that did not finish.".to_owned();
    finish::finish(spool, output, &files, &[note])
}
