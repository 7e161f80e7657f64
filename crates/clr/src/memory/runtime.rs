//! Finds a process's runtime, and tests that its layout is the expected one.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfbridge_symbolizer::{MappedFile, RuntimeExports};

use super::assemblies::Assemblies;
use super::blocks::ReadSize;
use super::code_heap::MAP_BUDGET;
use super::descriptor::Descriptor;
use super::images::Images;
use super::layout::{KNOWN_VERSIONS, Layout};
use super::reader::{Offset, Reader, Refusal, check};
use super::sections::Sections;
use super::types::TypeCache;
use super::{CodeHeap, Memory, Snapshot, Target};

/// How many bodies the self-test names. A wrong layout gets at most 96% of them right.
const TESTED_BODIES: usize = 128;

/// One body may be refused because it is being compiled.
const TOLERATED_REFUSALS: usize = 1;

/// Samples share a snapshot that began at most so many nanoseconds after them.
const MAX_SAMPLE_AGE: u64 = 1_000_000_000;

/// Past this many heaps the cache starts afresh.
const MAX_CACHED_HEAPS: usize = 1 << 14;

/// `libcoreclr.so` or a single-file host, as a process has loaded it.
#[derive(Clone)]
pub struct RuntimeLibrary {
    /// Its file.
    pub file: Arc<MappedFile>,
    /// What that exports.
    pub exports: RuntimeExports,
    /// What to add to the file's addresses to get the process's.
    pub load_bias: u64,
    /// The processor is arm64, not x86-64.
    pub is_arm64: bool,
}

/// Why a runtime cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AttachError {
    /// It is worth trying again.
    #[error("its runtime is still starting")]
    Starting,
    /// The process has exited, or may not be read.
    #[error("its memory cannot be read")]
    Unreadable,
    /// Its version is older than .NET 6, or newer than .NET 10 with no contract descriptor.
    #[error("the memory layout of its version of .NET is not known")]
    UnknownVersion,
    /// The self-test failed.
    #[error("its runtime does not have the expected memory layout ({0})")]
    WrongLayout(Refusal),
}

/// A running runtime.
pub struct Runtime {
    memory: Arc<dyn Memory>,
    layout: Layout,
    code_ranges: u64,
    /// That of the last snapshot.
    reader: Reader,
    /// When the last snapshot began, if that was for a sample.
    shared_since: Option<u64>,
    caches: Caches,
}

/// What outlasts a snapshot.
pub(super) struct Caches {
    /// By their starts.
    pub(super) heaps: BTreeMap<u64, CodeHeap>,
    pub(super) types: TypeCache,
    pub(super) assemblies: Assemblies,
}

impl Caches {
    pub(super) fn remember(&mut self, heap: &CodeHeap) {
        if self.heaps.len() >= MAX_CACHED_HEAPS {
            self.heaps.clear();
        }
        self.heaps.insert(heap.range.start, heap.clone());
    }
}

impl Runtime {
    /// Finds the runtime's structures, and names some of its methods as a test.
    pub fn attach(
        library: &RuntimeLibrary,
        memory: Arc<dyn Memory>,
        target: Box<dyn Target>,
    ) -> Result<Self, AttachError> {
        let mut reader = Reader::new(Arc::clone(&memory));
        let (layout, code_ranges) = find_layout(library, &mut reader)?;
        let assemblies = Assemblies::new(Images::new(Arc::clone(&memory), target, Arc::clone(&library.file)));
        let caches = Caches { heaps: BTreeMap::new(), types: TypeCache::default(), assemblies };
        let mut runtime = Self { memory, layout, code_ranges, reader, shared_since: None, caches };
        match runtime.self_test() {
            Ok(true) => Ok(runtime),
            Ok(false) => Err(AttachError::Starting),
            Err(refusal) if runtime.memory.read(library.load_bias, &mut [0]) == 1 => {
                Err(AttachError::WrongLayout(refusal))
            }
            Err(_) => Err(AttachError::Unreadable),
        }
    }

    /// Begins a look at it.
    pub fn snapshot(&mut self) -> Snapshot<'_> {
        self.shared_since = None;
        self.reader.cache.restart(ReadSize::Page);
        self.resume_snapshot()
    }

    /// A look at a few of its addresses that began after a sample's `time`, and when it did. `clock` tells such times.
    ///
    /// Samples come in batches, and are often in the same pages. So they share a look until the next [`snapshot`](Self::snapshot).
    pub fn snapshot_after(&mut self, time: u64, clock: impl FnOnce() -> u64) -> (Snapshot<'_>, u64) {
        self.shared_since.take_if(|began| *began <= time || *began - time > MAX_SAMPLE_AGE);
        let began = *self.shared_since.get_or_insert_with(|| {
            self.reader.cache.restart(ReadSize::Small);
            clock()
        });
        (self.resume_snapshot(), began)
    }

    fn resume_snapshot(&mut self) -> Snapshot<'_> {
        let sections = Sections { layout: &self.layout, root: self.code_ranges };
        Snapshot { reader: &mut self.reader, sections, caches: &mut self.caches, map_budget: MAP_BUDGET }
    }

    /// Whether the process is still there.
    pub fn is_readable(&self) -> bool {
        self.memory.read(self.code_ranges, &mut [0]) == 1
    }

    /// Whether `address` is in the block that the runtime reserves for its code, as far as its known heaps tell.
    pub fn is_near_code(&self, address: u64) -> bool {
        /// The first heap follows the first stubs and the core library's image.
        const REACH: u64 = 32 << 20;
        let mut near = self.caches.heaps.range(address.saturating_sub(REACH)..address.saturating_add(REACH));
        near.any(|(_, heap)| !heap.is_collectible)
    }

    /// Closes the files of the assemblies that have not been needed for some calls.
    pub fn release_unused(&mut self) {
        self.caches.assemblies.release_unused();
    }

    /// Names some of its methods, and says whether there is any code yet.
    ///
    /// Collectible code proves nothing, since it may vanish at any moment.
    pub fn self_test(&mut self) -> Result<bool, Refusal> {
        let mut snapshot = self.snapshot();
        let sections = snapshot.sections.all(snapshot.reader)?;
        let unsound: Vec<_> = sections.iter().filter_map(|section| section.as_ref().err()).collect();
        check(unsound.len() <= sections.len() / 2, "most of its code ranges are not ones")?;

        let mut starts = Vec::new();
        let heaps = snapshot.heaps()?;
        for heap in heaps.iter().filter(|heap| !heap.is_collectible) {
            starts.extend(snapshot.starts(heap, 0)?.into_iter().map(|start| (heap, start)));
        }
        let mut refusals = Vec::new();
        for &(heap, start) in starts.iter().step_by(starts.len().div_ceil(TESTED_BODIES).max(1)) {
            let named = snapshot
                .body(heap, start)
                .and_then(|body| body.map(|it| snapshot.fingerprint(&it)).transpose());
            refusals.extend(named.err());
        }
        // An emitted assembly may lack metadata under any layout. Under a wrong one, all assemblies do.
        let lacking = refusals.extract_if(.., |refusal| *refusal == Refusal::NoMetadata).count();
        match refusals.get(TOLERATED_REFUSALS) {
            Some(&refusal) => Err(refusal),
            None if lacking > TOLERATED_REFUSALS + starts.len().min(TESTED_BODIES) / 4 => {
                Err(Refusal::NoMetadata)
            }
            None => Ok(!sections.is_empty()),
        }
    }
}

/// The layout, and the address of the code range map.
fn find_layout(library: &RuntimeLibrary, reader: &mut Reader) -> Result<(Layout, u64), AttachError> {
    let RuntimeExports { major, dac_table, descriptor } = library.exports;
    let major = major.or(descriptor.map(|_| KNOWN_VERSIONS.end() + 1)).ok_or(AttachError::UnknownVersion)?;
    if major < *KNOWN_VERSIONS.start() || major > *KNOWN_VERSIONS.end() && descriptor.is_none() {
        return Err(AttachError::UnknownVersion);
    }
    // The runtime fills the table as it starts, by when the loader has relocated the descriptor too.
    let first_slot = library.load_bias.plus(dac_table);
    let first_global = match major {
        ..=6 => reader
            .u32(first_slot)
            .map(|offset| if offset == 0 { 0 } else { library.load_bias.plus(offset.into()) }),
        _ => reader.pointer(first_slot),
    };
    let code_ranges = match first_global {
        Ok(address) if address != 0 => address,
        Err(_) if reader.u8(library.load_bias).is_err() => return Err(AttachError::Unreadable),
        // The loader maps the table's page last of all.
        _ => return Err(AttachError::Starting),
    };

    let mut layout = Layout::of(major, library.is_arm64);
    let Some(address) = descriptor else { return Ok((layout, code_ranges)) };
    let descriptor =
        Descriptor::read(reader, library.load_bias.plus(address)).map_err(AttachError::WrongLayout)?;
    descriptor.correct(&mut layout);
    Ok((layout, descriptor.code_range_map(reader).unwrap_or(code_ranges)))
}
