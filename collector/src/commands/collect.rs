//! `collector collect`.

use anyhow::{Result, bail, ensure};

use crate::cli::CaptureArgs;
use crate::output::Output;
use crate::session::Subject;
use crate::spool::Spool;
use crate::{finish, session, targets};

pub(crate) fn run(args: &CaptureArgs) -> Result<()> {
    if let Some(flag) = args.sampling.unsupported_flag() {
        bail!("{flag} needs perf events, which --sampler runtime does not use. Leave out one of the two");
    }
    let stop = session::StopSignals::register()?;
    let mut next = Some(Subject { target: targets::resolve(args)?, launched: None });
    let mut output = Output::new(&args.name)?;
    let repeat = args.flight.repeat;
    ensure!(
        repeat.is_none() || !output.is_standard_output(),
        "--repeat writes several archives. Give a NAME"
    );
    for number in 1..=repeat.unwrap_or(1) {
        let Some(subject) = next.take().filter(|_| number == 1 || !stop.has_come()) else { break };
        output.number = repeat.map(|_| number);
        let spool = Spool::create(&output)?;
        match session::record(args, subject, &spool, &stop) {
            Ok(recorded) => {
                finish::finish(spool, &output, &recorded.files, &recorded.notes)?;
                next = recorded.sequel.and_then(Subject::if_running);
            }
            Err(error) => {
                spool.remove();
                return Err(error);
            }
        }
    }
    Ok(())
}
