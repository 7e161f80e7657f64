//! Runs `tests/apps/Names`, for what a real runtime says of its own code.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use perfbridge_clr::{ClrEvent, nettrace};
use perfbridge_testkit::Missing;
pub(crate) use perfbridge_testkit::dotnet::versions;
use perfbridge_testkit::dotnet::{self, App};
use perfbridge_trace::{IlMapEntry, Module};
use tempfile::TempDir;

use crate::support::{hex, scratch};

/// A method in the rundown.
pub(crate) struct Method {
    pub(crate) name: String,
    pub(crate) start: u64,
    pub(crate) size: u64,
    pub(crate) token: Option<u32>,
    pub(crate) is_jitted: bool,
    pub(crate) module: u64,
    pub(crate) il_map: Vec<IlMapEntry>,
}

/// A return address, as `System.Diagnostics.StackFrame` describes it.
pub(crate) struct StackFrame {
    pub(crate) assembly: String,
    pub(crate) token: u32,
    pub(crate) native_offset: u32,
    pub(crate) il_offset: i32,
    pub(crate) line: u32,
}

pub(crate) struct Mapping {
    pub(crate) addresses: std::ops::Range<u64>,
    pub(crate) offset: u64,
    pub(crate) path: PathBuf,
}

pub(crate) struct Run {
    pub(crate) methods: Vec<Method>,
    pub(crate) modules: HashMap<u64, Module>,
    pub(crate) frames: Vec<StackFrame>,
    pub(crate) mappings: Vec<Mapping>,
    folder: TempDir,
}

impl Run {
    /// Tests share one run of each version.
    pub(crate) fn of(major: u32) -> Result<Arc<Self>, Missing> {
        static RUNS: Mutex<Vec<(u32, Arc<Run>)>> = Mutex::new(Vec::new());
        let mut runs = RUNS.lock().unwrap();
        if let Some((_, run)) = runs.iter().find(|(known, _)| *known == major) {
            return Ok(run.clone());
        }
        let run = Arc::new(Self::new(App::build("Names", major)?.command([""; 0]), major));
        runs.push((major, run.clone()));
        Ok(run)
    }

    pub(crate) fn of_bundle() -> Result<Self, Missing> {
        Ok(Self::new(Command::new(dotnet::bundle("Names")?), 10))
    }

    fn new(mut command: Command, major: u32) -> Self {
        let folder = scratch();
        // .NET Core 3.1 takes a folder, and crashes on anything else.
        let events = folder.path().join(if major == 3 { "" } else { "run.nettrace" });
        let settings = [
            ("EnableEventPipe", "1"),
            ("EventPipeConfig", "Microsoft-Windows-DotNETRuntime:8:4"),
            ("EventPipeOutputPath", events.to_str().unwrap()),
            ("PerfMapEnabled", "1"),
            ("PerfMapJitDumpPath", folder.path().to_str().unwrap()),
            // .NET 10.0.0 ends its jitdump at the first block of stubs.
            ("PerfMapStubGranularity", "2"),
            // With one body for each method, a token tells which body a frame is in.
            ("TieredCompilation", "0"),
        ];
        command
            .envs(settings.map(|(name, value)| (format!("COMPlus_{name}"), value)))
            .env("TMPDIR", folder.path());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let mut run =
            Self { methods: vec![], modules: HashMap::new(), frames: vec![], mappings: vec![], folder };
        String::from_utf8(output.stdout).unwrap().lines().for_each(|line| run.add_line(line));
        run.add_rundown(&run.file(".nettrace").unwrap());
        run
    }

    fn add_line(&mut self, line: &str) {
        match *line.split_whitespace().collect::<Vec<_>>() {
            ["frame", assembly, token, native_offset, il_offset, line] => self.frames.push(StackFrame {
                assembly: assembly.into(),
                token: token.parse().unwrap(),
                native_offset: native_offset.parse().unwrap(),
                il_offset: il_offset.parse().unwrap(),
                line: line.parse().unwrap(),
            }),
            ["map", addresses, _, offset, _, _, path, ..] if path.starts_with('/') => {
                let slash = line.find('/').unwrap();
                let (start, end) = addresses.split_once('-').unwrap();
                self.mappings.push(Mapping {
                    addresses: hex(start)..hex(end),
                    offset: hex(offset),
                    path: line[slash..].into(),
                });
            }
            _ => {}
        }
    }

    fn add_rundown(&mut self, stream: &[u8]) {
        let mut il_map = Vec::new();
        let each = |event: &perfbridge_clr::Event<'_>| match event.clr() {
            Some(ClrEvent::IlMapRundown(map)) => il_map = map.entries().collect(),
            Some(ClrEvent::ModuleRundown(assembly)) => {
                drop(self.modules.insert(assembly.id, assembly.to_module()))
            }
            Some(ClrEvent::MethodRundown(method)) => {
                let (owner, name, signature) =
                    (method.name.owner, method.name.name, method.name.signature.to_string());
                il_map.sort_by_key(|entry: &IlMapEntry| entry.native);
                self.methods.push(Method {
                    name: format!("{owner}.{name}{}", &signature[signature.find('(').unwrap()..]),
                    start: method.start,
                    size: method.size.into(),
                    token: method.token(),
                    is_jitted: method.is_jitted(),
                    module: method.module,
                    il_map: std::mem::take(&mut il_map),
                });
            }
            _ => {}
        };
        nettrace::Parser::default().feed(stream, each).unwrap();
    }

    /// The file that the runtime wrote whose name has this part.
    pub(crate) fn file(&self, part: &str) -> Option<Vec<u8>> {
        let mut entries = std::fs::read_dir(self.folder.path()).unwrap().map(Result::unwrap);
        let entry = entries.find(|entry| entry.file_name().to_str().unwrap().contains(part))?;
        Some(std::fs::read(entry.path()).unwrap())
    }
}
