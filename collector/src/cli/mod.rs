//! The command line.

mod capture;
mod events;
mod size;

pub(crate) use self::capture::{CaptureArgs, TargetArgs};
pub(crate) use self::events::EventArgs;
pub(crate) use self::size::Size;
use crate::commands::Command;

/// Samples .NET and native processes into a .trace.zip, without restarting or preparing them
#[derive(Debug, clap::Parser)]
#[command(name = "collector", version, max_term_width = 110, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

const EXAMPLES: &str = "\
Examples:
  sudo ./collector collect samplePerfTrace                  every process, until Ctrl+C
  sudo ./collector collect shop --pid 4242 --duration 30    one process, for 30 seconds
  sudo ./collector collect start-up -- dotnet Shop.dll      a command, from start to exit
  ./collector view shop.trace.zip                           where the time went

Exit status: 0 done, 1 failed, 2 wrong usage.";

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
