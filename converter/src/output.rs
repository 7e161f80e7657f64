//! Output files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Gives `write` a temporary file beside `path`, and renames it to `path` once it is complete.
///
/// A link is followed. A device or a pipe, which cannot be replaced, is written to directly.
pub(crate) fn write_file(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    replace(path, write).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let fill = |file| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        write(&mut writer)?;
        anyhow::Ok(writer.flush()?)
    };
    let existing = fs::metadata(path).ok();
    match &existing {
        Some(found) if found.is_dir() => anyhow::bail!("it is a folder; give a file's name"),
        Some(found) if !found.is_file() => return fill(File::options().write(true).open(path)?),
        _ => {}
    }

    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    anyhow::ensure!(folder.is_dir(), "there is no folder {}; create it first", folder.display());
    // Created like any other file, so that the user's umask decides who may read it.
    let create = |name: &Path| File::create_new(name);
    let temporary = tempfile::Builder::new().prefix(".").suffix(".partial").make_in(folder, create)?;
    let (file, name) = temporary.into_parts();
    if let Some(found) = existing {
        file.set_permissions(found.permissions())?;
    }
    fill(file)?;
    Ok(name.persist(&path).map_err(|failure| failure.error)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.txt");
        write_file(&path, |out| Ok(out.write_all(b"old")?)).unwrap();
        let failed = write_file(&path, |out| {
            out.write_all(b"new")?;
            out.flush()?;
            anyhow::bail!("the disk is full")
        });
        assert!(format!("{:#}", failed.unwrap_err()).ends_with("out.txt: the disk is full"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
