//! Makes the archive from a spool, holding tables in memory but never the samples.

mod attachments;
mod batches;
mod dynamic;
mod events;
mod streams;
mod summary;

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use perfbridge_archive::Streamed;
use perfbridge_symbolizer::{Detail, symbolize};
use perfbridge_trace::Trace;
use tempfile::NamedTempFile;

use self::batches::Batches;
use self::dynamic::DynamicCode;
use self::summary::Tally;
use crate::console;
use crate::machine::{ModuleFiles, stall_note};
use crate::output::{self, Output};
use crate::spool::{self, Restored, Spool};

/// More processes than this that lack something are not listed.
const MAX_NOTES: usize = 5;

/// Saves the archive and prints its summary. The spool stays only if it holds samples that could not be saved.
pub(crate) fn finish(spool: Spool, output: &Output, files: &ModuleFiles, notes: &[String]) -> Result<()> {
    let job = Job { spool: &spool, output, files, notes };
    let saved = job.save().map_err(|error| match output.is_standard_output() {
        true => match job.save_elsewhere() {
            Ok(Some((_, Some(place)))) => anyhow!(
                "cannot write the archive to standard output: {error:#}. It is saved as {}",
                place.display()
            ),
            _ => anyhow!("cannot write the archive to standard output: {error:#}. Give a NAME"),
        },
        false => anyhow!(
            "cannot write {}: {error:#}. The samples are safe in {spool}: make room or move it, then run `collector recover {}`",
            output.archive().display(),
            output.name().display()
        ),
    })?;
    spool.remove();
    let Some((made, place)) = saved else {
        if output.number.is_some() {
            console::warn(format!(
                "nothing was sampled, so the older {} is kept",
                output.archive().display()
            ));
            return Ok(());
        }
        let cause = notes.iter().map(|note| format!(" {note}")).collect::<String>();
        bail!("nothing was sampled, so no archive was written.{cause} Capture while the target is busy");
    };
    made.tally.print(&made.trace, place.as_deref());
    Ok(())
}

struct Job<'a> {
    spool: &'a Spool,
    output: &'a Output,
    files: &'a ModuleFiles,
    notes: &'a [String],
}

struct Made {
    trace: Trace,
    tally: Tally,
}

impl Job<'_> {
    /// `None` if there are no samples; otherwise also the archive's path, unless it went to standard output.
    fn save(&self) -> Result<Option<(Made, Option<PathBuf>)>> {
        let in_place = self.make(&self.spool.path()).and_then(|made| {
            let Some((made, archive)) = made else { return Ok(None) };
            self.output.publish(archive)?;
            Ok(Some((made, (!self.output.is_standard_output()).then(|| self.output.archive()))))
        });
        match in_place {
            Err(error) if is_lack_of_space(&error) && !self.output.is_standard_output() => {
                let warning = format!("cannot write {}: {error:#}", self.output.archive().display());
                self.save_elsewhere().inspect(|_| console::warn(warning)).map_err(|_| error)
            }
            saved => saved,
        }
    }

    fn save_elsewhere(&self) -> Result<Option<(Made, Option<PathBuf>)>> {
        let folder = output::temporary_folder()?;
        let Some((made, archive)) = self.make(folder.path())? else { return Ok(None) };
        let elsewhere = Output::new(&folder.path().join(self.output.stem()))?;
        elsewhere.publish(archive)?;
        elsewhere.hand_over(&File::open(folder.keep())?)?;
        Ok(Some((made, Some(elsewhere.archive()))))
    }

    /// Writes the archive to a temporary file in `folder`.
    fn make(&self, folder: &Path) -> Result<Option<(Made, NamedTempFile)>> {
        let mut restored = Restored::read(self.spool)?;
        spool::restore_names(self.spool, &mut restored.trace);
        let mut code = DynamicCode::read(self.spool, &mut restored)?;
        // In a series, a quiet interval is a result too, though not one to replace another.
        let keeps_empty = self.output.number.is_some() && !self.output.exists();
        if code.is_empty() && restored.trace.markers.is_empty() && !keeps_empty {
            return Ok(None);
        }
        let mut batches = Batches::new(NamedTempFile::new_in(folder)?.into_file());
        batches.add_spooled(self.spool, &mut restored, &mut code)?;
        events::record(self.spool, &mut restored, &mut code, &mut batches)?;
        let (samples, tally) = batches.finish(&mut restored.trace)?;
        let attachments = attachments::make(self.spool, &mut restored, folder)?;
        let lacking_events = events::notes(&restored);
        let mut trace = restored.trace;
        let gaps = code.into_notes(&trace, &restored.unheard);
        symbolize(&mut trace, self.files, Detail::Lines);

        let kernel = summary::kernel_note(&trace);
        let capture = &mut trace.captures[Trace::only_capture()];
        capture.name = self.output.stem();
        capture.notes.extend(self.notes.iter().cloned().chain(lacking_events).chain(gaps).chain(kernel));
        capture.notes.extend(stall_note());
        let mut archive = NamedTempFile::new_in(folder)?;
        let attachments = attachments.into_iter().map(|file| Box::new(file) as _).collect();
        let streamed = Streamed { tables: &trace, samples: BufReader::new(samples), attachments };
        perfbridge_archive::write_streamed(archive.as_file_mut(), &self.output.stem(), streamed)?;
        Ok(Some((Made { trace, tally }, archive)))
    }
}

fn is_lack_of_space(error: &anyhow::Error) -> bool {
    error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(spool::is_lack_of_space)
}
