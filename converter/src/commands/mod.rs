//! One module for each command, with its `Args` and its `run`.

use anyhow::Result;

/// A command's help is the comment on its `Args`.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {}
    }
}
