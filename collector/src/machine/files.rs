//! Finds modules' files for the symbolizer: those held open since they were first sampled, and their companions.

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perfbridge_symbolizer::{Found, ModuleFinder, SharedFile, Wanted};
use perfbridge_trace::{Module, ModuleIdentity, ModuleKind};
use rustc_hash::FxHashMap;

use super::TargetFile;
use super::root::Root;

#[derive(Default)]
pub(crate) struct ModuleFiles(Mutex<Held>);

#[derive(Default)]
struct Held {
    /// `None` where two files share a path and have no identity to tell them apart.
    binaries: FxHashMap<(String, ModuleIdentity), Option<SharedFile>>,
    roots: Vec<Arc<Root>>,
    is_other_kernel: bool,
}

impl ModuleFiles {
    /// For a capture made earlier: only what lies on this machine under the same identity can be used.
    pub(crate) fn afterwards(is_same_boot: bool) -> Self {
        let roots = Root::at("/").into_iter().map(Arc::new).collect();
        Self(Mutex::new(Held { roots, is_other_kernel: !is_same_boot, ..Held::default() }))
    }

    pub(crate) fn add_binary(&self, module: &Module, file: SharedFile) {
        let is_anonymous = module.identity == ModuleIdentity::default();
        let mut held = self.held();
        let entry = held.binaries.entry((module.path.clone(), module.identity.clone()));
        entry.and_modify(|first| drop(first.take_if(|_| is_anonymous))).or_insert(Some(file));
    }

    pub(crate) fn add_root(&self, root: Arc<Root>) {
        let mut held = self.held();
        if !held.roots.iter().any(|known| Arc::ptr_eq(known, &root)) {
            held.roots.push(root);
        }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ModuleFinder for ModuleFiles {
    fn find<'a>(&'a self, module: &'a Module, wanted: &'a Wanted) -> Box<dyn Iterator<Item = Found> + 'a> {
        let found = |file: SharedFile, origin: &str| Found { file, origin: origin.to_owned() };
        let held = self.held();
        if module.kind == ModuleKind::Kernel {
            let is_wanted = matches!(wanted, Wanted::Binary) && !held.is_other_kernel;
            let file = is_wanted.then(|| File::open("/proc/kallsyms").ok()).flatten();
            return Box::new(file.map(|file| found(Arc::new(file), "/proc/kallsyms")).into_iter());
        }
        if matches!(wanted, Wanted::Binary) {
            let binary = held.binaries.get(&(module.path.clone(), module.identity.clone()));
            // A path alone proves nothing, so a module without an identity has its own file or none.
            if binary.is_some() || module.identity == ModuleIdentity::default() {
                return Box::new(binary.cloned().flatten().map(|file| found(file, &module.path)).into_iter());
            }
        }
        let paths = wanted.paths(module);
        Box::new(held.roots.clone().into_iter().flat_map(move |root| {
            paths
                .clone()
                .into_iter()
                .filter_map(move |path| Some(found(TargetFile::within(&root, &path).ok()?.data, &path)))
        }))
    }
}
