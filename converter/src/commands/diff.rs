//! `converter diff`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use perfbridge_analysis::{Layout, Profile, Report, Subject};
use perfbridge_formats::Format;

use crate::console::{self, LayoutArgs, SelectionArgs};
use crate::destination::Destination;
use crate::exit::{Regression, WrongUsage};
use crate::input::{InputArgs, is_same_file, is_standard};

/// Print what costs more or less in one capture than in another
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  converter diff before.trace.zip after.trace.zip
  converter diff before.trace.zip after.trace.zip --normalize --fail-above 5
  converter diff windows.etl.zip linux.trace.zip --normalize -o change.svg")]
pub(crate) struct Args {
    /// The capture from before
    baseline: PathBuf,

    /// The capture from after. Every value printed is this less the baseline
    input: PathBuf,

    /// Compare shares: scale the baseline to the input's total
    #[arg(long)]
    normalize: bool,

    /// End with status 3 if the total grew by more than PERCENT; with --normalize, if any name's exclusive
    /// share grew by more than PERCENT points
    #[arg(long, value_name = "PERCENT", value_parser = limit)]
    fail_above: Option<f64>,

    /// PerfView's overweight analysis: the names that both captures have, ranked by how far their growth or
    /// shrinking explains the total's change
    #[arg(long, group = "layout", conflicts_with = "normalize")]
    overweight: bool,

    /// Also write the differences as stacks, in the format that the suffix picks, as `convert` does. An .svg is
    /// a differential flame graph
    #[arg(short, long)]
    output: Option<PathBuf>,

    #[command(flatten)]
    layout: LayoutArgs,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    reading: InputArgs,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let destination = args.destination()?;
    let mut options = args.layout.options(&args.selection);
    options.query.normalize = args.normalize;
    if args.overweight {
        options.layout = Layout::Overweight;
    }
    if args.selection.show_tiers {
        console::warn("--show-tiers has no effect here: a method's tier is never a difference");
    }

    let (baseline, input) = (args.reading.load(&args.baseline)?, args.reading.load(&args.input)?);
    let files = || format!("{} against {}", args.input.display(), args.baseline.display());
    let subject = Subject::compare(&baseline, &input, options.view.as_ref()).with_context(files)?;
    let profile = Profile::new(&subject, &options.query).with_context(files)?;
    let report = Report::of(&profile, &options).with_context(files)?;
    console::print_report(&report, options.format)?;
    if let Some(destination) = destination {
        destination.write_stacks(&input, &profile.to_stacks())?;
    }
    args.fail_above.map_or(Ok(()), |limit| check_growth(&profile, args.normalize, limit))
}

impl Args {
    fn destination(&self) -> Result<Option<Destination>, WrongUsage> {
        let wrong = |message: &str| Err(WrongUsage(message.to_owned()));
        match &self.output {
            _ if is_standard(&self.baseline) && is_standard(&self.input) => {
                wrong("standard input can be read only once")
            }
            Some(path) if is_standard(path) => {
                wrong("the table goes to standard output; give -o a file's name")
            }
            Some(path) if is_same_file(&self.baseline, path) || is_same_file(&self.input, path) => {
                wrong("the output would replace an input; give it another name")
            }
            Some(path) if Format::of_path(path).is_none() => {
                let suffixes: Vec<_> = Format::ALL.iter().map(|format| format.suffix()).collect();
                wrong(&format!("the output's name must end in one of {}", suffixes.join(", ")))
            }
            output => output.clone().map(|path| Destination::new(path, None)).transpose(),
        }
    }
}

fn check_growth(profile: &Profile<'_>, normalized: bool, limit: f64) -> Result<()> {
    let sides = profile.baseline_summary().into_iter().chain([profile.summary()]);
    // A pipeline must not pass because a pattern has stopped matching.
    anyhow::ensure!(
        sides.into_iter().all(|side| side.samples > 0),
        "--fail-above needs samples on both sides, and the flags select none of one capture"
    );
    let (what, growth, within_error) = if normalized {
        let Some(row) = profile.most_grown() else { return Ok(()) };
        let what = format!("the share of {} grew by {:.2} points", row.name, row.exclusive_percent);
        (what, row.exclusive_percent, row.comparison.is_some_and(|sides| sides.exclusive_within_error))
    } else {
        let row = profile.total_row();
        let what = format!("the total grew by {:.2}%", row.inclusive_percent);
        (what, row.inclusive_percent, row.comparison.is_some_and(|sides| sides.inclusive_within_error))
    };
    if growth <= limit {
        return Ok(());
    }
    let doubt = if within_error { "; that is within sampling error, so record for longer" } else { "" };
    Err(Regression(format!("{what}, and --fail-above allows {limit}{doubt}")).into())
}

fn limit(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    number.filter(|value| value.is_finite() && *value >= 0.0).ok_or("expected a percentage, such as 5")
}
