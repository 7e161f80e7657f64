//! How a command's result becomes a message and an exit status.

use std::panic::{self, UnwindSafe};
use std::process::ExitCode;

use crate::console;

/// The command line asks for something impossible. The status is 2, as for what clap refuses.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongUsage(pub(crate) String);

/// The work is done, and the result is worse than `--fail-above` allows. The status is 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Regression(pub(crate) String);

/// Runs `command` without a word of the PDB crate's panics, which the symbolizer catches and reports as damage.
pub(crate) fn guarded(command: impl FnOnce() -> anyhow::Result<()> + UnwindSafe) -> anyhow::Result<()> {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|location| is_in_pdb_crate(location.file())) {
            print(panic);
        }
    }));
    // Should one of them get past the symbolizer, the command must not end in silence.
    panic::catch_unwind(command).unwrap_or_else(|panic| {
        console::error("the converter has a bug; please report it with the command and its input");
        panic::resume_unwind(panic)
    })
}

fn is_in_pdb_crate(source: &str) -> bool {
    source.split(['/', '\\']).any(|folder| folder.starts_with("pdb-") || folder.starts_with("pdb2-"))
}

/// Prints the error, if there is one, with its chain of causes.
pub(crate) fn status(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    console::error(format_args!("{error:#}"));
    if console::is_bad_selection(&error) || error.is::<WrongUsage>() {
        ExitCode::from(2)
    } else if error.is::<Regression>() {
        ExitCode::from(3)
    } else {
        ExitCode::FAILURE
    }
}
