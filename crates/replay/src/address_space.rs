//! One process's code, and what walks have learnt of it.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use perfbridge_unwind::{CodeAddress, Site};
use rustc_hash::FxHashMap;

use crate::code::map::CodeMap;
use crate::images::FileId;
use crate::mappings::Mappings;
use crate::{Awaited, Mapping, RawFrame};

/// Past this many addresses a process's cache starts afresh, so that it cannot grow with the capture.
const MAX_SITES: usize = 28_000;

/// Temporary sites seldom serve beyond one batch of samples.
const MAX_TEMPORARY_SITES: usize = 800;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SiteFrame {
    pub(crate) raw: RawFrame,
    /// It is JIT memory of no known method, and the runtime's event for one may be on its way.
    pub(crate) is_provisional: bool,
    /// It holds only for the times in [`AddressSpace::site_times`].
    pub(crate) is_temporary: bool,
}

#[derive(Default)]
pub(crate) struct AddressSpace {
    /// Shared with forked children until one side maps something.
    pub(crate) mappings: Arc<Mappings>,
    pub(crate) code: CodeMap,
    /// Set once a runtime's events are to report its methods.
    awaited: Option<Awaited>,
    /// Whether its code source was in doubt when a walk last asked.
    was_in_doubt: bool,
    pub(crate) has_unexplained_code: bool,
    pub(crate) ran_generated_code: bool,
    /// Since this was last cleared, it has mapped what may be an assembly.
    pub(crate) has_new_mappings: bool,
    /// It has .NET's W^X memory.
    pub(crate) has_jit_memory: bool,
    pub(crate) assembly_count: usize,
    pub(crate) files: FxHashMap<(Arc<str>, u64), Option<FileId>>,
    pub(crate) sites: FxHashMap<CodeAddress, Site<SiteFrame>>,
    pub(crate) site_times: FxHashMap<CodeAddress, Range<u64>>,
    /// The looked-up addresses of the sites in generated code that have no name, to find those that a report outdates.
    pub(crate) unnamed_sites: BTreeSet<u64>,
    pub(crate) call_bytes: FxHashMap<u64, Option<[u8; 8]>>,
}

impl AddressSpace {
    pub(crate) fn forked(&self) -> Self {
        Self { mappings: Arc::clone(&self.mappings), files: self.files.clone(), ..Self::default() }
    }

    pub(crate) fn would_replace(&self, mapping: &Mapping) -> bool {
        self.mappings.would_replace(mapping)
    }

    pub(crate) fn map(&mut self, mapping: Mapping) {
        if self.would_replace(&mapping) {
            self.forget_sites();
        }
        // The file may have been rewritten in place since it was last mapped.
        if self.files.remove(&(Arc::clone(&mapping.path), mapping.inode)).is_some() {
            self.forget_sites();
        }
        self.has_jit_memory |= mapping.is_jit_memory();
        self.has_new_mappings |= !mapping.is_jit_memory();
        Arc::make_mut(&mut self.mappings).insert(mapping);
    }

    pub(crate) fn awaited(&self) -> Option<Awaited> {
        self.awaited
    }

    /// Whether every method is known, or is about to be reported.
    pub(crate) fn knows_methods(&self) -> bool {
        self.awaited == Some(Awaited::New) && self.code.has_reported_methods()
    }

    pub(crate) fn expect(&mut self, awaited: Awaited) {
        // What was taken for an unknown method may now be known to be a stub.
        if self.awaited.replace(awaited) != Some(awaited) {
            self.forget_unnamed_sites(0..u64::MAX);
        }
    }

    /// Once a source is in doubt, so is each address that it has refused.
    pub(crate) fn note_doubt(&mut self, is_in_doubt: bool) {
        if !std::mem::replace(&mut self.was_in_doubt, is_in_doubt) && is_in_doubt {
            self.forget_unnamed_sites(0..u64::MAX);
        }
    }

    pub(crate) fn add_method(&mut self, range: Range<u64>, is_precompiled: bool) {
        if self.code.report(range.clone(), is_precompiled) {
            self.sites.remove(&CodeAddress::Return(range.start));
            self.forget_unnamed_sites(range);
        }
    }

    fn forget_unnamed_sites(&mut self, range: Range<u64>) {
        for address in self.unnamed_sites.extract_if(range, |_| true) {
            self.sites.remove(&CodeAddress::Instruction(address));
            self.sites.remove(&CodeAddress::Return(address.saturating_add(1)));
        }
    }

    /// No method has been reported for this frame in time, so later samples do not wait for one.
    pub(crate) fn settle(&mut self, frame: RawFrame) {
        let address = frame.address.map_or(0, NonZeroU64::get);
        let as_caller = CodeAddress::Return(address.saturating_add(1));
        self.has_unexplained_code |= self.sites.contains_key(&as_caller);
        for key in [CodeAddress::Instruction(address), as_caller] {
            self.sites.entry(key).and_modify(|site| site.frame.is_provisional = false);
        }
    }

    pub(crate) fn make_room_for_site(&mut self) {
        if self.site_times.len() >= MAX_TEMPORARY_SITES {
            self.site_times.drain().for_each(|(address, _)| _ = self.sites.remove(&address));
        }
        if self.sites.len() + self.call_bytes.len() >= MAX_SITES {
            self.forget_sites();
        }
    }

    /// The opened files that it still has mapped. It forgets the others.
    pub(crate) fn mapped_files(&mut self) -> impl Iterator<Item = FileId> {
        if !self.files.is_empty() {
            let keys = self.mappings.iter().map(|mapping| (Arc::clone(&mapping.path), mapping.inode));
            self.files = keys.filter_map(|key| self.files.remove_entry(&key)).collect();
        }
        self.files.values().flatten().copied()
    }

    /// Drops every id of the trace's frames, code and modules, so that those tables can start afresh.
    pub(crate) fn forget_frames(&mut self) {
        self.forget_sites();
        self.code.forget_names();
    }

    fn forget_sites(&mut self) {
        self.sites.clear();
        self.site_times.clear();
        self.unnamed_sites.clear();
        self.call_bytes.clear();
    }
}
