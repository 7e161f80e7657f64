//! Samples .NET and native processes on Linux into a `.trace.zip`.
//!
//! A [`session`] turns the kernel's samples into stacks and streams them to a [`spool`] on disk, together with
//! what runtimes say of their code. [`finish`] then makes the archive from the spool alone, so it works just as
//! well after the collector was killed.

mod cli;
mod clock;
mod commands;
mod counters;
mod dotnet;
mod finish;
mod flight;
mod generated;
mod launch;
mod machine;
mod output;
mod sampling;
mod session;
mod spool;
mod sys;
mod tail;
mod targets;
mod user;

use std::process::ExitCode;

use perfbridge_console as console;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    match cli::Cli::read().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::error(format_args!("{error:#}"));
            if console::is_bad_selection(&error) { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}
