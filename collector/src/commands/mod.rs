//! One module for each command.

mod background;
mod collect;
mod doctor;
mod livetrace;
mod ps;
mod recover;
mod view;

use anyhow::Result;

use crate::cli::CaptureArgs;
use crate::dotnet::relay;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Sample until Ctrl+C, and write NAME.trace.zip
    Collect(CaptureArgs),
    /// Sample in the background, until `stop`
    Start(CaptureArgs),
    Stop(background::StopArgs),
    Recover(recover::Args),
    View(view::Args),
    Ps(ps::Args),
    Doctor(doctor::Args),
    Livetrace(livetrace::Args),
    /// Do nothing, for perfcollect's scripts: there is nothing to install
    Install,
    /// Do nothing, for perfcollect's scripts: apps need no variables
    Setenv,
    #[command(name = relay::COMMAND, hide = true)]
    Relay {
        order: String,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Collect(args) => collect::run(&args),
            Self::Start(args) => background::start(&args),
            Self::Stop(args) => background::stop(&args),
            Self::Recover(args) => recover::run(&args),
            Self::View(args) => view::run(args),
            Self::Ps(args) => ps::run(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Livetrace(args) => livetrace::run(&args),
            Self::Install => needless("the collector is one file, and uses neither perf nor LTTng"),
            Self::Setenv => needless("the collector attaches to apps that were started without any variable"),
            Self::Relay { order } => relay::serve(&order),
        }
    }
}

fn needless(reason: &str) -> Result<()> {
    crate::console::say(format!("Nothing is needed: {reason}."));
    Ok(())
}
