//! Builds of `tests/apps/native/orders.cpp`, for Linux and Windows.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Missing, program, repository};

/// Runs a shell command in `folder`, for its output.
#[track_caller]
pub fn shell(folder: &Path, command: &str) -> String {
    let output =
        Command::new("bash").args(["-euo", "pipefail", "-c", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Copies the source into `folder`, and compiles it with `compiler` and its flags into `liborders.so`.
pub fn elf(folder: &Path, compiler: &str) -> Result<PathBuf, Missing> {
    program(compiler.split(' ').next().unwrap())?;
    copy_source(folder);
    let (compiler, flags) = compiler.split_once(' ').unwrap_or((compiler, ""));
    let common = "-O1 -g -shared -fPIC -fvisibility=hidden -nostdlib -Wl,--build-id";
    shell(folder, &format!("{compiler} {common} {flags} orders.cpp -o liborders.so"));
    Ok(folder.join("liborders.so"))
}

/// Likewise into `Orders.dll` and `Orders.pdb`, for `x86_64`, `i686` or `aarch64`.
pub fn pe(folder: &Path, architecture: &str) -> Result<PathBuf, Missing> {
    program("clang").and(program("lld-link"))?;
    copy_source(folder);
    shell(
        folder,
        &format!(
            "clang --target={architecture}-pc-windows-msvc -O1 -gdwarf -gcodeview -c orders.cpp -o orders.obj"
        ),
    );
    shell(folder, "lld-link /dll /noentry /nodefaultlib /debug /out:Orders.dll orders.obj");
    Ok(folder.join("Orders.dll"))
}

fn copy_source(folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    std::fs::copy(repository().join("tests/apps/native/orders.cpp"), folder.join("orders.cpp")).unwrap();
}

/// The number of the line of `source` that has `text`.
pub fn line_with(source: &Path, text: &str) -> u32 {
    std::fs::read_to_string(source).unwrap().lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

/// The addresses of the function whose name has `part`, as `nm` gives them.
pub fn function(elf: &Path, part: &str) -> Range<u64> {
    let symbols = shell(elf.parent().unwrap(), &format!("nm -SC '{}'", elf.display()));
    let mut words = symbols.lines().find(|line| line.contains(part)).unwrap().split(' ');
    let [start, size] = [(); 2].map(|()| u64::from_str_radix(words.next().unwrap(), 16).unwrap());
    start..start + size
}
