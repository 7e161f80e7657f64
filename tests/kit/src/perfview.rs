//! What PerfView shows for a file, according to an independent model of its reader.

use std::path::Path;
use std::process::Command;

use crate::{Missing, fixture, program};

/// One distinct stack of PerfView's CPU view.
#[derive(Clone, Debug, PartialEq)]
pub struct ShownStack {
    /// Milliseconds, in a view of time.
    pub metric: f64,
    /// The samples that have it.
    pub count: u64,
    /// From the process root to the leaf.
    pub frames: Vec<String>,
}

/// Every stack of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown(pub Vec<ShownStack>);

impl Shown {
    /// The metric of the stacks in which some frame or root contains `text`. The empty text gives the total.
    pub fn inclusive(&self, text: &str) -> f64 {
        let has_it = |stack: &&ShownStack| text.is_empty() || stack.frames.iter().any(|it| it.contains(text));
        self.0.iter().filter(has_it).map(|stack| stack.metric).sum()
    }
}

/// Reads a `.trace.zip`, `.perfView.xml` or `.perfView.xml.zip`, and panics if PerfView would misread it.
///
/// The model is `tools/perfview-view`, beside the folder that `EXTERNAL_FIXTURES` names.
pub fn view(file: &Path) -> Result<Shown, Missing> {
    let mut command = Command::new(program("python3")?);
    let output =
        command.arg(fixture("../tools/perfview-view")?).arg(file).env("PYTHONUTF8", "1").output().unwrap();
    assert!(output.status.success(), "{}: {}", file.display(), String::from_utf8_lossy(&output.stderr));
    let stack = |line: &str| {
        let mut fields = line.split('\t');
        ShownStack {
            metric: fields.next().unwrap().parse().unwrap(),
            count: fields.next().unwrap().parse().unwrap(),
            frames: fields.map(str::to_owned).collect(),
        }
    };
    Ok(Shown(String::from_utf8_lossy(&output.stdout).lines().map(stack).collect()))
}
