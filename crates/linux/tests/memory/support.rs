//! Runs an app, and reads its methods.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use perfbridge_clr::memory::{Body, CompiledMethod, Refusal, Runtime};
use perfbridge_linux::dotnet::{LoadedRuntime, ProcessMemory};
use perfbridge_linux::root::Root;
use perfbridge_testkit::Running;

/// The app, waiting with all its methods compiled.
pub(crate) struct Waiting {
    pub(crate) app: Running,
    pub(crate) loaded: LoadedRuntime,
    pub(crate) memory: Arc<ProcessMemory>,
}

impl Waiting {
    pub(crate) fn start(command: &mut Command) -> Self {
        let app = Running::ready(command);
        let loaded = LoadedRuntime::find(app.pid(), Some(Arc::new(Root::at("/").unwrap()))).unwrap();
        Self { memory: Arc::new(ProcessMemory::open(app.pid()).unwrap()), loaded, app }
    }

    pub(crate) fn attach(&self) -> Runtime {
        self.loaded.attach(self.memory.clone()).unwrap()
    }
}

/// Every body that the heaps list, by its start.
pub(crate) fn all_methods(runtime: &mut Runtime) -> BTreeMap<u64, Result<(Body, CompiledMethod), Refusal>> {
    let mut snapshot = runtime.snapshot();
    let mut methods = BTreeMap::new();
    for heap in snapshot.heaps().unwrap() {
        for start in snapshot.starts(&heap, 0).unwrap() {
            if let Some(body) = snapshot.body(&heap, start).transpose() {
                methods.insert(start, body.and_then(|body| Ok((body.clone(), snapshot.describe(&body)?))));
            }
        }
    }
    methods
}

/// As a frame shows it.
pub(crate) fn full_name(compiled: &CompiledMethod) -> String {
    format!("{}!{}", compiled.method.assembly.module.name, compiled.method.function)
}
