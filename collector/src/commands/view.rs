//! `collector view`.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, Result};
use perfbridge_analysis::{Layout, Query, Report, ReportFormat, ReportOptions, Shape};
use perfbridge_trace::ViewKind;

use crate::{console, output};

/// Print where the cost in an archive is, as `converter report` does
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  collector view shop.trace.zip
  collector view shop.trace.zip --group just-my-code --top 10
  collector view shop.trace.zip --callers Orders.Total")]
pub(crate) struct Args {
    /// An archive that the collector wrote, or its NAME
    file: PathBuf,

    /// The call tree, instead of one row for each name
    #[arg(long, group = "layout")]
    tree: bool,

    /// The call tree from the leaves up
    #[arg(long, group = "layout")]
    inverted: bool,

    /// The tree of callers of the heaviest name that matches PAT
    #[arg(long, value_name = "PAT", group = "layout")]
    callers: Option<String>,

    /// The tree of callees of the heaviest name that matches PAT
    #[arg(long, value_name = "PAT", group = "layout")]
    callees: Option<String>,

    /// Only N rows, or all for 0 [default: 30 as text, all as JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// What to measure, such as thread-time or alloc [default: cpu, else the capture's first]
    #[arg(long, value_name = "VIEW")]
    view: Option<ViewKind>,

    /// Only the processes with this name or id
    #[arg(long, value_name = "NAME_OR_PID")]
    process: Option<String>,

    /// Group frames, by PerfView's patterns or a preset such as just-my-code
    #[arg(long, value_name = "PATS|PRESET")]
    group: Vec<String>,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let by_name = output::archive_path(&args.file);
    let path = if !args.file.exists() && by_name.exists() { by_name } else { args.file.clone() };
    let cannot_read = || format!("cannot read {}", path.display());
    let file = File::open(&path).with_context(cannot_read)?;
    let trace = perfbridge_archive::read(BufReader::new(file)).with_context(cannot_read)?;
    let report = Report::new(&trace, &args.options()).with_context(|| path.display().to_string())?;
    console::print(|out| report.write(out))?;
    report.warnings.iter().for_each(console::warn);
    Ok(())
}

impl Args {
    fn options(self) -> ReportOptions {
        let layout = match (self.callers, self.callees) {
            (Some(pattern), _) => Layout::Callers(pattern),
            (_, Some(pattern)) => Layout::Callees(pattern),
            _ if self.tree => Layout::Tree,
            _ if self.inverted => Layout::Inverted,
            _ => Layout::ByName,
        };
        let shape = Shape { group: self.group.join(";"), ..Shape::default() };
        ReportOptions {
            view: self.view,
            query: Query { process: self.process, shape, ..Query::default() },
            layout,
            top: self.top,
            format: if self.json {
                ReportFormat::Json
            } else {
                ReportFormat::Text { width: console::width() }
            },
            ..ReportOptions::default()
        }
    }
}
