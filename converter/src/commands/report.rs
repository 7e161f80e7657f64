//! `converter report`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use perfbridge_analysis::Report;

use crate::console::{self, LayoutArgs, SelectionArgs};
use crate::input::InputArgs;

/// Print where the cost is: by name, as a call tree, or as one name's callers or callees
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  converter report shop.trace.zip --group just-my-code
  converter report shop.trace.zip --callers Orders.Total
  converter report shop.trace.zip --view thread-time --from 2000 --to 3500 --tree")]
pub(crate) struct Args {
    /// A capture in any format that the converter reads
    input: PathBuf,

    #[command(flatten)]
    layout: LayoutArgs,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    reading: InputArgs,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let options = args.layout.options(&args.selection);
    let trace = args.reading.load(&args.input)?;
    let report = Report::new(&trace, &options).with_context(|| args.input.display().to_string())?;
    console::print_report(&report, options.format)
}
