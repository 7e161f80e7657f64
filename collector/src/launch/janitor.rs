//! A small process that clears away the files of launched runtimes, however the collector ends.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::event_folder::is_announced_to;
use crate::machine::{proc, root};
use crate::output::TEMPORARY_PREFIX;

/// The hidden command that runs [`serve`].
pub(crate) const COMMAND: &str = "janitor";

const INTERVAL: Duration = Duration::from_secs(1);

/// It sets to work when the result is dropped, or the collector dies.
pub(super) fn start(folder: &Path) -> io::Result<Child> {
    let mut janitor = crate::commands::own_command(COMMAND);
    janitor.arg(folder.canonicalize()?).current_dir("/").stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

pub(crate) fn serve(folder: &Path) -> Result<()> {
    let is_ours = folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(TEMPORARY_PREFIX));
    ensure!(is_ours, "only the collector itself runs this command");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    // After a normal end it has gone already.
    let _ = fs::remove_dir_all(folder);

    // A runtime that lives on cannot be told to stop writing, and would fill the disk.
    let mut descriptors = open_in(folder);
    while !descriptors.is_empty() {
        descriptors.retain(|descriptor| empty(descriptor, folder).is_ok());
        std::thread::sleep(INTERVAL);
    }
    Ok(())
}

fn lies_in(descriptor: &Path, folder: &Path) -> bool {
    fs::read_link(descriptor).is_ok_and(|file| file.starts_with(folder))
}

fn open_in(folder: &Path) -> Vec<PathBuf> {
    let launched = proc::processes().into_iter().filter(|&pid| is_announced_to(pid));
    let descriptors =
        launched.filter_map(|pid| fs::read_dir(proc::entry(pid, "fd")).ok()).flatten().flatten();
    descriptors.map(|entry| entry.path()).filter(|descriptor| lies_in(descriptor, folder)).collect()
}

/// The command's user owned the folder, so only a file that has no name left is touched.
fn empty(descriptor: &Path, folder: &Path) -> Result<()> {
    let handle = root::locate(descriptor)?;
    let (facts, file) = (handle.metadata()?, root::path_of(&handle));
    ensure!(lies_in(&file, folder) && facts.is_file() && facts.nlink() == 0);
    Ok(File::options().write(true).open(file)?.set_len(0)?)
}
