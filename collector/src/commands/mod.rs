//! One module for each command.

mod collect;
mod recover;
mod view;

use anyhow::Result;

use crate::cli::CaptureArgs;
use crate::dotnet::relay;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Sample until Ctrl+C, and write NAME.trace.zip
    Collect(CaptureArgs),
    Recover(recover::Args),
    View(view::Args),
    #[command(name = relay::COMMAND, hide = true)]
    Relay {
        order: String,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Collect(args) => collect::run(&args),
            Self::Recover(args) => recover::run(&args),
            Self::View(args) => view::run(args),
            Self::Relay { order } => relay::serve(&order),
        }
    }
}
