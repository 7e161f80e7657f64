//! One module for each command.

mod background;
mod collect;
mod doctor;
mod livetrace;
mod ps;
mod recover;
mod view;

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use anyhow::Result;
use clap::CommandFactory;
use perfbridge_console::Reference;

use crate::cli::{CaptureArgs, Cli};
use crate::dotnet::relay;
use crate::launch::janitor;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Sample until Ctrl+C, and write NAME.trace.zip
    #[command(after_help = "Examples:
  sudo collector collect shop --process Shop --duration 30
  sudo collector collect slow --pid 4242 --thread-time --runtime-events gc,contention
  sudo collector collect spike --container shop --keep-last 60 --stop-on 'cpu>80'
  sudo collector collect start-up -- dotnet Shop.dll")]
    Collect(CaptureArgs),
    /// Sample in the background, until `stop`
    #[command(after_help = "Examples:
  sudo collector start shop --pid 4242
  sudo collector stop shop")]
    Start(CaptureArgs),
    Stop(background::StopArgs),
    Recover(recover::Args),
    View(view::Args),
    Ps(ps::Args),
    Doctor(doctor::Args),
    Livetrace(livetrace::Args),
    /// Do nothing, for perfcollect's scripts: there is nothing to install
    #[command(after_help = "Examples:\n  collector install")]
    Install,
    /// Do nothing, for perfcollect's scripts: apps need no variables
    #[command(after_help = "Examples:\n  collector setenv")]
    Setenv,
    #[command(flatten)]
    Reference(Reference),
    #[command(name = relay::COMMAND, hide = true)]
    Relay {
        order: String,
    },
    #[command(name = janitor::COMMAND, hide = true)]
    Janitor {
        folder: std::path::PathBuf,
    },
}

/// Runs one of the hidden commands in a process group of its own, which no terminal signals. It ends with its input.
pub(crate) fn own_command(name: &str) -> std::process::Command {
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0("collector").arg(name).process_group(0).stdin(Stdio::piped());
    command
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Collect(args) => collect::run(&args),
            Self::Start(args) => background::start(args),
            Self::Stop(args) => background::stop(&args),
            Self::Recover(args) => recover::run(&args),
            Self::View(args) => view::run(args),
            Self::Ps(args) => ps::run(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Livetrace(args) => livetrace::run(&args),
            Self::Install => needless("the collector is one file, and uses neither perf nor LTTng"),
            Self::Setenv => needless("the collector attaches to apps that were started without any variable"),
            Self::Reference(reference) => reference.write(Cli::command()),
            Self::Janitor { folder } => janitor::serve(&folder),
            Self::Relay { order } => relay::serve(&order),
        }
    }
}

fn needless(reason: &str) -> Result<()> {
    crate::console::say(format!("Nothing is needed: {reason}."));
    Ok(())
}
