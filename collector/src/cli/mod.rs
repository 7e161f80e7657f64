//! The command line.

mod capture;
mod events;
mod flight;
mod perfcollect;
mod size;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

pub(crate) use self::capture::{CaptureArgs, SamplingArgs, TargetArgs, seconds};
pub(crate) use self::events::EventArgs;
pub(crate) use self::size::Size;
use crate::commands::Command;

/// Samples .NET and native processes into a .trace.zip, without restarting or preparing them
#[derive(Debug, Parser)]
#[command(name = "collector", version, propagate_version = true, max_term_width = 110, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

impl Cli {
    /// Reads the process's arguments, in the collector's spelling or perfcollect's. Wrong usage ends the process.
    pub(crate) fn read() -> Self {
        let translated = perfcollect::translate(std::env::args_os())
            .unwrap_or_else(|message| Self::command().error(ErrorKind::InvalidValue, message).exit());
        let cli = Self::parse_from(translated.words);
        translated.warnings.iter().for_each(crate::console::warn);
        cli
    }
}

const EXAMPLES: &str = "\
Examples:
  sudo collector collect samplePerfTrace                 # every process, until Ctrl+C
  sudo collector collect shop --pid 4242 --duration 30   # one process, for 30 seconds
  sudo collector collect start-up -- dotnet Shop.dll     # a command, from start to exit
  sudo collector collect shop --container shop           # a container, from its host
  collector view shop.trace.zip                          # where the time went

perfcollect's options, such as -pid and -collectsec, are accepted too.
Exit status: 0 done, 1 failed, 2 wrong usage.";

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
