//! The release builds of the two programs. A debug collector could not keep up with the kernel.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use perfbridge_testkit::{Missing, repository, root};

use crate::Ended;

/// From the folder that `PERFBRIDGE_DIST` names, or else built now.
fn program(name: &str) -> PathBuf {
    if let Some(folder) = std::env::var_os("PERFBRIDGE_DIST") {
        return Path::new(&folder).join(name);
    }
    let mut build = Command::new(repository().join("scripts/build.sh"));
    // Build scripts watch what cargo sets for a test, and would run again.
    for (variable, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| variable.to_string_lossy().starts_with(prefix))
        {
            build.env_remove(variable);
        }
    }
    run(build.arg(name)).expect_success();
    repository().join("dist").join(name)
}

/// The static collector.
pub fn collector_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| program("collector"))
}

/// The converter.
pub fn converter_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| program("converter"))
}

/// The collector, to be run in `folder` as if root had started it without sudo.
pub fn collector(folder: &Path) -> Command {
    let mut command = Command::new(collector_path());
    command.current_dir(folder).env_remove("SUDO_UID").env_remove("SUDO_GID");
    command
}

/// A shell that runs `script` in `folder` and in a pid namespace of its own, with the collector as `$0`.
///
/// A collector that samples CPUs rather than threads sees only the test's processes there.
pub fn in_pid_namespace(folder: &Path, script: &str) -> Result<Command, Missing> {
    root()?;
    let mut command = Command::new(perfbridge_testkit::program("unshare")?);
    command.args(["--pid", "--mount-proc", "--kill-child", "sh", "-c", script]).arg(collector_path());
    command.current_dir(folder).env_remove("SUDO_UID").env_remove("SUDO_GID");
    Ok(command)
}

/// The converter, to be run in `folder`.
pub fn converter(folder: &Path) -> Command {
    let mut command = Command::new(converter_path());
    command.current_dir(folder);
    command
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ended { status: output.status, stdout, stderr }
}
