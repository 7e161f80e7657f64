//! How a command's result becomes a message and an exit status.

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
