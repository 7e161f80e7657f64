//! `tests/apps/native/ledger.cpp`, a program with known call chains.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use perfbridge_testkit::{Missing, program, repository};

use crate::run;

/// Compiles it into `folder` with `flags`, optimized and without frame pointers.
pub fn compile_ledger(folder: &Path, flags: &[&str]) -> Result<PathBuf, Missing> {
    let mut compiler = Command::new(program("g++")?);
    compiler
        .args(["-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"])
        .args(flags);
    let ledger = folder.join("ledger");
    run(compiler.arg(repository().join("tests/apps/native/ledger.cpp")).arg("-o").arg(&ledger))
        .expect_success();
    Ok(ledger)
}

/// One build for all tests that only run it.
pub fn ledger() -> Result<&'static Path, Missing> {
    static PATH: OnceLock<Result<PathBuf, Missing>> = OnceLock::new();
    let compile = || {
        let staging = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let ledger = staging.path().with_file_name("ledger");
        std::fs::rename(compile_ledger(staging.path(), &[])?, &ledger).unwrap();
        Ok(ledger)
    };
    PATH.get_or_init(compile).as_deref().map_err(|Missing(reason)| Missing(reason.clone()))
}
