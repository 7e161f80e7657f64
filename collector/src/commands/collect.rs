//! `collector collect`.

use anyhow::Result;

use crate::cli::CaptureArgs;
use crate::output::Output;
use crate::spool::Spool;
use crate::{finish, session, targets};

pub(crate) fn run(args: &CaptureArgs) -> Result<()> {
    let stop = session::StopSignals::register()?;
    let target = targets::resolve(args)?;
    let output = Output::new(&args.name)?;
    let spool = Spool::create(&output)?;
    match session::record(args, target, &spool, &stop) {
        Ok(recorded) => finish::finish(spool, &output, &recorded.files, &recorded.notes),
        Err(error) => {
            spool.remove();
            Err(error)
        }
    }
}
