//! What a test needs from the machine, and what happens without it.

use std::io::Write;
use std::path::PathBuf;

/// Why a test cannot run here.
#[derive(Debug)]
pub struct Missing(pub String);

/// Unwraps a `Result<T, Missing>`, or ends the test as skipped. In CI a skip is a failure.
#[macro_export]
macro_rules! require {
    ($requirement:expr) => {
        match $requirement {
            Ok(value) => value,
            Err(missing) => return $crate::report_skip(&missing),
        }
    };
}

/// Says that the running test is skipped, where `scripts/test.sh` and its user will see it.
pub fn report_skip(Missing(reason): &Missing) {
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    assert!(
        std::env::var_os("CI").is_none_or(|value| value.is_empty()),
        "nothing may be skipped in CI: {line}"
    );
    // `eprintln!` would be captured, and never shown for a test that passes.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(list) = std::env::var_os("PERFBRIDGE_SKIP_LIST") {
        std::fs::File::options()
            .append(true)
            .create(true)
            .open(list)
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }
}

/// A capture made by another tool, in the folder that `EXTERNAL_FIXTURES` names.
pub fn fixture(relative: &str) -> Result<PathBuf, Missing> {
    let folder = std::env::var_os("EXTERNAL_FIXTURES");
    let path =
        PathBuf::from(folder.ok_or_else(|| Missing("EXTERNAL_FIXTURES is not set".into()))?).join(relative);
    if path.exists() { Ok(path) } else { Err(Missing(format!("{} does not exist", path.display()))) }
}

/// A program on `PATH`.
pub fn program(name: &str) -> Result<PathBuf, Missing> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .ok_or_else(|| Missing(format!("{name} is not on PATH")))
}

/// Running as root, which perf events need.
pub fn root() -> Result<(), Missing> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if status.contains("\nUid:\t0\t0") { Ok(()) } else { Err(Missing("it needs root".into())) }
}
