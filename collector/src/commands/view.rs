//! `collector view`.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, Result};
use perfbridge_analysis::Report;

use crate::console::{self, LayoutArgs, SelectionArgs};
use crate::output;

/// Print where the cost in an archive is, as `converter report` does
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  collector view shop.trace.zip
  collector view shop.trace.zip --group just-my-code --top 10
  collector view shop.trace.zip --callers Orders.Total")]
pub(crate) struct Args {
    /// An archive that the collector wrote, or its NAME
    file: PathBuf,

    #[command(flatten)]
    layout: LayoutArgs,

    #[command(flatten)]
    selection: SelectionArgs,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let by_name = output::archive_path(&args.file);
    let path = if !args.file.exists() && by_name.exists() { by_name } else { args.file.clone() };
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(&path).with_context(cannot_read)?;
    let trace = perfbridge_archive::read(BufReader::new(file)).with_context(cannot_read)?;
    let options = args.layout.options(&args.selection);
    let report = Report::new(&trace, &options).with_context(|| path.display().to_string())?;
    console::print_report(&report, options.format)
}
