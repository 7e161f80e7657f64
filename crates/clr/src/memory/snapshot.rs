//! One look at a runtime.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use perfbridge_symbolizer::{Image, SharedFile};
use perfbridge_trace::{IlMapEntry, Tier};
use rustc_hash::FxBuildHasher;

use super::debug_info::DebugInfo;
use super::layout::Layout;
use super::method_desc::MethodDesc;
use super::reader::{Reader, Result};
use super::runtime::Caches;
use super::sections::{Section, Sections};
use super::types::{Lifetime, Types};
use super::{Assembly, Body, CodeHeap, Inlining, NamedMethod, prefetch, tier};

/// What lies at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Code {
    /// A method that the JIT compiled.
    Method(Body),
    /// One of the runtime's stubs.
    Stub,
    /// The ReadyToRun image that is loaded at these addresses.
    Precompiled(Range<u64>),
    /// Collectible code that has no body there now. It may have had one a moment ago.
    Freed,
    /// In no range of the runtime's. Its write barriers and some kinds of stub are not, but every method is.
    Untracked,
}

/// All that is known of one body.
#[derive(Clone)]
pub struct CompiledMethod {
    /// Its method.
    pub method: NamedMethod,
    /// How it was compiled, if that can be known.
    pub tier: Option<Tier>,
    /// Ordered by native offset; empty if the runtime has none.
    pub il_map: Vec<IlMapEntry>,
    /// What was inlined into it, if the runtime has recorded that.
    pub inlining: Option<Inlining>,
    /// As [`Snapshot::fingerprint`] gives it.
    pub fingerprint: Fingerprint,
}

/// Tells one body from those that had its address before it, or will have it later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// A hash of its name, and of its assembly's name and version id.
    pub name: u32,
    /// A hash of its addresses, and of where the runtime keeps its facts. Two methods of one name often differ in it.
    pub instance: u32,
}

/// Answers questions with as few reads as it can. What it sees may be as old as itself, so drop it soon.
pub struct Snapshot<'a> {
    pub(super) reader: &'a mut Reader,
    pub(super) sections: Sections<'a>,
    pub(super) caches: &'a mut Caches,
    /// What is left of [`MAP_BUDGET`](super::code_heap::MAP_BUDGET).
    pub(super) map_budget: u64,
}

impl<'a> Snapshot<'a> {
    /// What lies at `address`.
    pub fn code_at(&mut self, address: u64) -> Result<Code> {
        let known = self.caches.heaps.range(..=address).next_back().map(|(_, heap)| heap.clone());
        if let Some(heap) = known.filter(|heap| heap.range.contains(&address)) {
            match self.in_heap(&heap, address) {
                code if !heap.is_collectible => return code,
                Ok(Code::Method(body)) => return Ok(Code::Method(body)),
                // The heap itself may have been freed.
                _ => self.caches.heaps.remove(&heap.range.start),
            };
        }
        match self.sections.at(self.reader, address)? {
            Some(Section::Heap(heap)) => {
                self.caches.remember(&heap);
                let code = self.in_heap(&heap, address);
                if heap.is_collectible { code.or(Ok(Code::Freed)) } else { code }
            }
            Some(Section::Stubs { is_collectible: false }) => Ok(Code::Stub),
            Some(Section::Stubs { is_collectible: true }) => Ok(Code::Freed),
            Some(Section::Precompiled(range)) => Ok(Code::Precompiled(range)),
            None => Ok(Code::Untracked),
        }
    }

    /// The heaps that there are now, in the order of their addresses.
    pub fn heaps(&mut self) -> Result<Vec<CodeHeap>> {
        let sections = self.sections.all(self.reader)?.into_iter().flatten();
        let heap = |section| if let Section::Heap(heap) = section { Some(heap) } else { None };
        let mut heaps = Vec::from_iter(sections.filter_map(heap));
        heaps.sort_unstable_by_key(|heap| heap.range.start);
        self.caches.heaps.clear();
        heaps.iter().for_each(|heap| self.caches.remember(heap));
        Ok(heaps)
    }

    /// Where the heap's bodies and blocks of stubs start, from the address `from` on.
    pub fn starts(&mut self, heap: &CodeHeap, from: u64) -> Result<Vec<u64>> {
        heap.starts(self.reader, self.sections.layout, from, &mut self.map_budget)
    }

    /// The body at one of those starts, or `None` for a block of stubs.
    pub fn body(&mut self, heap: &CodeHeap, start: u64) -> Result<Option<Body>> {
        heap.body(self.reader, self.sections.layout, start)
    }

    /// The body that starts here, in a heap that is known. It may have been freed, if nothing has taken its place.
    pub fn body_at(&mut self, start: u64) -> Option<Body> {
        let (_, heap) = self.caches.heaps.range(..=start).next_back()?;
        heap.body(self.reader, self.sections.layout, start).ok()?.filter(|_| heap.range.contains(&start))
    }

    /// Reads together what later calls would read one by one, of the bodies that start here and `code_size` bytes of each.
    pub fn prefetch(&mut self, starts: &[u64], code_size: usize) {
        prefetch::bodies(self.reader, self.sections.layout, starts, code_size as u64);
    }

    /// Passes on each body at `starts` that can be read, with its fingerprint and a time by `clock` after its reading.
    pub fn for_each_fingerprint(
        &mut self,
        heap: &CodeHeap,
        starts: &[u64],
        clock: impl Fn() -> u64,
        mut each: impl FnMut(&mut Self, &Body, Fingerprint, u64),
    ) {
        let mut found = Vec::new();
        for starts in starts.chunks(prefetch::MAX_BODIES) {
            self.prefetch(starts, 0);
            found.extend(starts.iter().filter_map(|&start| {
                let body = self.body(heap, start).ok()??;
                Some((self.fingerprint(&body).ok()?, body))
            }));
            let time = clock();
            found.drain(..).for_each(|(fingerprint, body)| each(self, &body, fingerprint, time));
        }
    }

    /// The body's fingerprint. For a dynamic method it costs less than the name.
    pub fn fingerprint(&mut self, body: &Body) -> Result<Fingerprint> {
        let method = self.method_of(body)?;
        let name = method.dynamic().is_none().then(|| method.name(&mut self.types(), lifetime(body)));
        Ok(fingerprint(body, &method, name.transpose()?.as_ref()))
    }

    /// The body's name, tier and debug info. What is wrong with the last two costs only them.
    pub fn describe(&mut self, body: &Body) -> Result<CompiledMethod> {
        let layout = self.layout();
        let desc = self.method_of(body)?;
        let method = desc.name(&mut self.types(), lifetime(body))?;
        let fingerprint = fingerprint(body, &desc, desc.dynamic().is_none().then_some(&method));
        if desc.dynamic().is_some() {
            return Ok(CompiledMethod {
                method,
                tier: None,
                il_map: Vec::new(),
                inlining: None,
                fingerprint,
            });
        }
        let DebugInfo { has_patchpoints, il_map, rich_info } =
            DebugInfo::read(self.reader, layout, body).unwrap_or_default();
        let tier = tier::of(self.reader, layout, &desc, body.range.start, has_patchpoints);
        let has_call_offsets = layout.debug_info.is_some_and(|layout| layout.has_call_offsets);
        let inlining = Inlining::decode(&rich_info, body.method, has_call_offsets, |inlinee| {
            let inlinee = MethodDesc::read(self.reader, layout, inlinee).ok()?;
            inlinee.name(&mut self.types(), lifetime(body)).ok()
        });
        Ok(CompiledMethod { method, tier, il_map, inlining, fingerprint })
    }

    /// A hash of the first bytes of [`Code::Untracked`] memory. `None` if it is freed, and so zero.
    pub fn hash_at(&mut self, start: u64) -> Option<u32> {
        let bytes = self.reader.array::<32>(start).ok().filter(|bytes| *bytes != [0; 32])?;
        Some(FxBuildHasher.hash_one(bytes) as u32)
    }

    /// Machine code. `None` unless all of it can be read.
    pub fn code(&mut self, address: u64, size: usize) -> Option<Vec<u8>> {
        self.reader.bytes(address, size.try_into().ok()?, u32::MAX).ok()
    }

    /// The assembly of the type with this `MethodTable`, and its name without generic arguments. It is no array.
    pub fn type_definition(&mut self, table: u64) -> Result<(Arc<Assembly>, String)> {
        self.types().definition(table)
    }

    /// The method with this `MethodDesc`.
    pub fn method(&mut self, desc: u64) -> Result<NamedMethod> {
        MethodDesc::read(self.reader, self.sections.layout, desc)?
            .name(&mut self.types(), Lifetime::Collectible)
    }

    /// The image of [`Code::Precompiled`] where no file is mapped, and the bundle that it was unpacked from.
    pub fn unpacked_image(&mut self, range: Range<u64>) -> Option<(Image, Option<SharedFile>)> {
        self.caches.assemblies.images.unpacked(range)
    }

    fn in_heap(&mut self, heap: &CodeHeap, address: u64) -> Result<Code> {
        let nothing = if heap.is_collectible { Code::Freed } else { Code::Untracked };
        let Some(start) = heap.start_before(self.reader, self.sections.layout, address)? else {
            return Ok(nothing);
        };
        Ok(match self.body(heap, start)? {
            Some(body) if body.range.contains(&address) => Code::Method(body),
            // A block of stubs has no size, so among collectible code the address may be that of a freed method.
            None if !heap.is_collectible => Code::Stub,
            _ => nothing,
        })
    }

    fn method_of(&mut self, body: &Body) -> Result<MethodDesc> {
        MethodDesc::of_body(self.reader, self.sections.layout, body.method, body.range.start)
    }

    fn layout(&self) -> &'a Layout {
        self.sections.layout
    }

    fn types(&mut self) -> Types<'_> {
        let Caches { assemblies, types: cache, .. } = self.caches;
        Types { reader: self.reader, layout: self.sections.layout, assemblies, cache }
    }
}

fn lifetime(body: &Body) -> Lifetime {
    if body.is_collectible { Lifetime::Collectible } else { Lifetime::Permanent }
}

/// A method that is not dynamic must come with its `name`.
fn fingerprint(body: &Body, desc: &MethodDesc, name: Option<&NamedMethod>) -> Fingerprint {
    let (dynamic, module) = (desc.dynamic(), name.map(|name| &name.assembly.module));
    let text = (
        dynamic.map(|it| (&it.text, it.name_length)),
        name.map(|name| &name.function),
        module.map(|it| (&it.name, it.identity.mvid)),
    );
    let pointers = (&body.range, body.header, body.method, dynamic.map(|it| it.pointers));
    Fingerprint {
        name: FxBuildHasher.hash_one(text) as u32,
        instance: FxBuildHasher.hash_one(pointers) as u32,
    }
}
