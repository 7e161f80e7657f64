//! Converts, reports on and views profiles from Linux and Windows.

mod commands;
mod destination;
mod exit;
mod input;
mod layout;
mod listing;
mod open;
mod output;
mod progress;
mod selection;
mod symbols;
mod viewer;
mod window;

use std::process::ExitCode;

use clap::Parser;
use perfbridge_console as console;

/// Converts, reports on and views profiles from Linux and Windows.
#[derive(Debug, Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage, 3 --fail-above exceeded."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    exit::status(Cli::parse().command.run())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_flags_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
