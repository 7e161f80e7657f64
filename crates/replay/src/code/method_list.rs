//! Lists every method of a process, for stacks that are named only when the archive is made: those of its events.

use std::sync::Arc;

use perfbridge_clr::memory::{Assembly, Body, CodeHeap, CompiledMethod, Snapshot};
use perfbridge_trace::{IlMapEntry, Module, Tier};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::collectible::{Collectible, Observation, Withdrawal};

/// A method is marked only once it is compiled, so it can appear this far behind a later one that was quicker.
const LOOK_BACK: u64 = 256 << 10;

/// One entry of a listing. Times are on the records' clock.
#[derive(Debug, Serialize, Deserialize)]
pub enum Listed {
    /// The assembly of the methods that follow, and the runtime's id for it.
    Assembly(u64, Box<Module>),
    /// A body.
    Method(ListedMethod),
    /// The collectible body at this address was last there at this time.
    Departure(u64, u64),
    /// At this time, every collectible body that has not departed was still there.
    Confirmation(u64),
    /// A collectible body that has departed is not to name anything after all.
    Withdrawal(Withdrawal),
}

/// One body in a listing.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListedMethod {
    /// Its address.
    pub start: u64,
    /// Its size.
    pub size: u64,
    /// For a collectible one, when it was first there.
    pub since: Option<u64>,
    /// Its name.
    pub function: String,
    /// Its `MethodDef` token.
    pub token: Option<u32>,
    /// How it was compiled.
    pub tier: Option<Tier>,
    /// Its map from native offsets to IL.
    pub il_map: Vec<IlMapEntry>,
}

/// What has been listed so far.
pub(super) struct MethodList {
    permanent: FxHashSet<u64>,
    /// Those of them to try again at the end, when an emitted assembly may have gained its metadata.
    refused: FxHashSet<u64>,
    /// By a heap's address, the last start in it that was listed.
    progress: FxHashMap<u64, u64>,
    collectible: Collectible,
    assembly: Option<Arc<Assembly>>,
    pub(super) entries: Vec<Listed>,
}

impl MethodList {
    pub(super) fn new() -> Self {
        let mut collectible = Collectible::default();
        collectible.departures = Some(Vec::new());
        let (permanent, refused, progress) = Default::default();
        Self { permanent, refused, progress, collectible, assembly: None, entries: Vec::new() }
    }

    /// Adds at most `limit` of the heap's new bodies, and says how many it has added.
    pub(super) fn add_permanent(
        &mut self,
        snapshot: &mut Snapshot<'_>,
        heap: &CodeHeap,
        limit: usize,
        is_last: bool,
    ) -> usize {
        let from = self.progress.get(&heap.range.start).map_or(0, |last| last.saturating_sub(LOOK_BACK));
        let mut starts = snapshot.starts(heap, if is_last { 0 } else { from }).unwrap_or_default();
        starts.retain(|start| !self.permanent.contains(start) || is_last && self.refused.contains(start));
        starts.truncate(limit);
        for &start in &starts {
            self.permanent.insert(start);
            self.progress
                .entry(heap.range.start)
                .and_modify(|last| *last = start.max(*last))
                .or_insert(start);
            let Ok(Some(body)) = snapshot.body(heap, start) else { continue };
            match snapshot.describe(&body) {
                Ok(method) => self.add(&body, method, None),
                Err(_) => _ = self.refused.insert(start),
            }
        }
        starts.len()
    }

    /// Reads every collectible body again. `began` is when the snapshot did.
    pub(super) fn confirm_collectible(
        &mut self,
        snapshot: &mut Snapshot<'_>,
        heaps: &[CodeHeap],
        began: u64,
        clock: &dyn Fn() -> u64,
    ) {
        let mut has_any = false;
        for heap in heaps.iter().filter(|heap| heap.is_collectible) {
            let starts = snapshot.starts(heap, 0).unwrap_or_default();
            snapshot.for_each_fingerprint(heap, &starts, clock, |snapshot, body, fingerprint, time| {
                let start = body.range.start;
                let observation = self.collectible.observe(&body.range, fingerprint, began..time);
                has_any |= self.collectible.mark(start);
                self.add_departures();
                if matches!(observation, Observation::New | Observation::Proven)
                    && let Some(method) =
                        snapshot.describe(body).ok().filter(|it| it.fingerprint == fingerprint)
                {
                    self.add(body, method, self.collectible.times(start).map(|times| times.start));
                }
            });
        }
        self.collectible.sweep(began.saturating_sub(super::memory::DEPARTED_RETENTION));
        self.add_departures();
        self.entries.extend(has_any.then_some(Listed::Confirmation(began)));
    }

    fn add_departures(&mut self) {
        let departures = self.collectible.departures.iter_mut().flat_map(|departures| departures.drain(..));
        self.entries.extend(departures.map(|(start, time)| Listed::Departure(start, time)));
        self.entries.extend(self.collectible.withdrawals.drain(..).map(Listed::Withdrawal));
    }

    fn add(
        &mut self,
        body: &Body,
        CompiledMethod { method, tier, il_map, .. }: CompiledMethod,
        since: Option<u64>,
    ) {
        if !self.assembly.as_ref().is_some_and(|last| Arc::ptr_eq(last, &method.assembly)) {
            self.entries.push(Listed::Assembly(method.assembly.id, Box::new(method.assembly.module.clone())));
            self.assembly = Some(method.assembly);
        }
        let (start, size) = (body.range.start, body.range.end - body.range.start);
        let (function, token) = (method.function, method.token);
        self.entries.push(Listed::Method(ListedMethod { start, size, since, function, token, tier, il_map }));
    }
}
