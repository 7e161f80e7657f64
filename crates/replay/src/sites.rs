//! What lies at each code address of one process: its frame, and how to get to its caller.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use perfbridge_trace::{Frame, ModuleId, Trace};
use perfbridge_unwind::{Architecture, CODE_WINDOW, Code, CodeAddress, Method, PROLOG_WINDOW, Rule, Site};
use rustc_hash::FxHashMap;

use crate::images::{FileId, Images, ModuleCode, Unwinding};
use crate::mappings::Mappings;
use crate::{Awaited, Change, Machine, Mapping, RawFrame};

/// Past this many addresses a process's cache starts afresh, so that it cannot grow with the capture.
const MAX_SITES: usize = 28_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SiteFrame {
    pub(crate) raw: RawFrame,
    /// It is JIT memory of no known method, and the runtime's event for one may be on its way.
    pub(crate) is_provisional: bool,
}

/// A method that a runtime reported.
#[derive(Clone, Copy, Debug)]
struct Body {
    size: u32,
    is_precompiled: bool,
}

/// One process's code.
#[derive(Default)]
pub(crate) struct AddressSpace {
    /// Shared with forked children until one side maps something.
    mappings: Arc<Mappings>,
    /// By their starts.
    methods: BTreeMap<u64, Body>,
    /// Once a runtime has listed its methods, JIT memory outside them is glue.
    awaited: Option<Awaited>,
    pub(crate) has_unexplained_code: bool,
    ran_generated_code: bool,
    files: FxHashMap<(Arc<str>, u64), Option<FileId>>,
    sites: FxHashMap<CodeAddress, Site<SiteFrame>>,
    /// The looked-up addresses of the sites in generated code, to find those that a new method outdates.
    generated_sites: BTreeSet<u64>,
    call_bytes: FxHashMap<u64, Option<[u8; 8]>>,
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
        Arc::make_mut(&mut self.mappings).insert(mapping);
    }

    pub(crate) fn awaited(&self) -> Option<Awaited> {
        self.awaited
    }

    /// Whether every method is known, or is about to be reported.
    pub(crate) fn knows_methods(&self) -> bool {
        self.awaited == Some(Awaited::New) && !self.methods.is_empty()
    }

    pub(crate) fn expect(&mut self, awaited: Awaited) {
        // What was taken for an unknown method may now be known to be glue.
        if self.awaited.replace(awaited).is_some_and(|before| before != awaited) {
            self.forget_generated_sites(0..u64::MAX);
        }
    }

    pub(crate) fn add_method(&mut self, range: Range<u64>, is_precompiled: bool) {
        let Ok(size) = u32::try_from(range.end - range.start) else { return };
        let earlier = self.methods.range(..range.end).rev();
        let overlapping = earlier.take_while(|&(start, body)| start + u64::from(body.size) > range.start);
        for start in overlapping.map(|(&start, _)| start).collect::<Vec<_>>() {
            self.methods.remove(&start);
        }
        self.methods.insert(range.start, Body { size, is_precompiled });
        self.sites.remove(&CodeAddress::Return(range.start));
        self.forget_generated_sites(range);
    }

    fn forget_generated_sites(&mut self, range: Range<u64>) {
        for address in self.generated_sites.extract_if(range, |_| true) {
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

    fn forget_sites(&mut self) {
        self.sites.clear();
        self.generated_sites.clear();
        self.call_bytes.clear();
    }

    fn method_at(&self, address: u64) -> Option<(u64, Body)> {
        let (&start, &body) = self.methods.range(..=address).next_back()?;
        (address - start < body.size.into()).then_some((start, body))
    }
}

/// An [`AddressSpace`] with all that it takes to learn a new address.
pub(crate) struct Explorer<'a> {
    pub(crate) pid: u32,
    pub(crate) architecture: Architecture,
    pub(crate) space: &'a mut AddressSpace,
    pub(crate) images: &'a mut Images,
    pub(crate) trace: &'a mut Trace,
    pub(crate) changes: &'a mut Vec<Change>,
    pub(crate) machine: &'a mut dyn Machine,
}

impl Code for Explorer<'_> {
    type Frame = SiteFrame;

    #[inline]
    fn site(&mut self, address: CodeAddress) -> Option<&Site<SiteFrame>> {
        if !self.space.sites.contains_key(&address) {
            self.learn(address);
        }
        self.space.sites.get(&address)
    }

    fn bytes_before(&mut self, address: u64) -> Option<[u8; 8]> {
        self.space.mappings.at(address)?;
        *self.space.call_bytes.entry(address).or_insert_with(|| {
            let mut bytes = [0; 8];
            (self.machine.read_code(self.pid, address.checked_sub(8)?, &mut bytes) == 8).then_some(bytes)
        })
    }
}

impl Explorer<'_> {
    #[cold]
    fn learn(&mut self, address: CodeAddress) {
        let Some(mapping) = self.space.mappings.at(address.for_lookup()).cloned() else { return };
        if self.space.sites.len() + self.space.call_bytes.len() >= MAX_SITES {
            self.space.forget_sites();
        }
        // .NET turns a fault into a call from the faulting instruction. No real call returns to a method's start.
        let meant = match address {
            CodeAddress::Return(start) if self.starts_method(&mapping, start) => {
                CodeAddress::Instruction(start)
            }
            _ => address,
        };
        let site =
            self.site_in_file(&mapping, meant).unwrap_or_else(|| self.site_without_file(&mapping, meant));
        self.space.sites.insert(address, site);
    }

    fn starts_method(&mut self, mapping: &Mapping, address: u64) -> bool {
        if mapping.is_generated() {
            return self.space.methods.contains_key(&address);
        }
        let Some((module, relative)) = self.locate(mapping, address) else { return false };
        let Unwinding::Managed(Some(functions)) = &module.unwinding else { return false };
        u32::try_from(relative)
            .is_ok_and(|rva| functions.function_at(rva).is_some_and(|found| found.begin == rva))
    }

    /// The module that `mapping` has at `address`, and the address within it.
    fn locate(&mut self, mapping: &Mapping, address: u64) -> Option<(&ModuleCode, u64)> {
        let file = self.open(mapping)?;
        let file_offset = (address - mapping.range.start).checked_add(mapping.file_offset)?;
        self.images.locate((file, file_offset), self.architecture, self.trace, self.changes)
    }

    /// Each mapping of an assembly, with its module and the address within that at which the mapping starts.
    pub(crate) fn assemblies(&mut self) -> Vec<(Range<u64>, ModuleId, u64)> {
        let mappings = Arc::clone(&self.space.mappings);
        let place = |mapping: &Mapping| {
            // Its first and last pages are shared with other sections.
            let half = (mapping.range.end - mapping.range.start) / 2;
            let (module, relative) = self.locate(mapping, mapping.range.start + half)?;
            Some((mapping.range.clone(), module.id, relative.wrapping_sub(half)))
        };
        mappings.iter().filter(|mapping| mapping.file_path().ends_with(".dll")).filter_map(place).collect()
    }

    fn open(&mut self, mapping: &Mapping) -> Option<FileId> {
        *self.space.files.entry((Arc::clone(&mapping.path), mapping.inode)).or_insert_with(|| {
            let (key, file) = self.machine.open(self.pid, mapping)?;
            self.images.add(key, file, mapping)
        })
    }

    fn site_in_file(&mut self, mapping: &Mapping, address: CodeAddress) -> Option<Site<SiteFrame>> {
        if mapping.is_generated() {
            return None;
        }
        let architecture = self.architecture;
        let (module, relative) = self.locate(mapping, address.for_lookup())?;

        let (rule, runtime_may_know) = match &module.unwinding {
            Unwinding::Native(table) => (table.as_ref().and_then(|table| table.rule(relative)), false),
            Unwinding::Managed(_) => (Some(precompiled_rule(architecture, module, relative, address)), true),
        };
        // A program with no table at all, as Go's are, chains every frame up to its own first.
        let starts_threads = module.starts_threads || matches!(module.unwinding, Unwinding::Native(None));
        let id = module.id;
        let rule = rule.unwrap_or_else(|| self.undescribed_rule(address));
        let frame = self.frame(id, relative, runtime_may_know.then_some(address));
        Some(Site { frame, rule, starts_threads })
    }

    fn site_without_file(&mut self, mapping: &Mapping, address: CodeAddress) -> Site<SiteFrame> {
        let module = self.images.opaque(mapping, self.trace);
        let mut frame = self.frame(module, 0, Some(address));
        self.space.generated_sites.insert(address.for_lookup());
        if mapping.is_generated() && !std::mem::replace(&mut self.space.ran_generated_code, true) {
            self.changes.push(Change::RanGeneratedCode(self.pid));
        }

        let rule = if let Some((start, body)) = self.space.method_at(address.for_lookup()) {
            self.compiled_rule(start, body, address)
        } else {
            self.space.has_unexplained_code |= !mapping.is_generated();
            frame.is_provisional = self.space.awaited.is_some() && mapping.is_generated();
            if frame.is_provisional && self.space.knows_methods() {
                Rule::stub(self.architecture, address)
            } else {
                self.undescribed_rule(address)
            }
        };
        Site { frame, rule, starts_threads: false }
    }

    /// The rule for `address` in the reported method at `start`.
    fn compiled_rule(&mut self, start: u64, body: Body, address: CodeAddress) -> Rule {
        // A read costs the same up to a few hundred bytes, and takes the target's mmap lock.
        let header_size = if body.is_precompiled { 0 } else { 8 };
        let bytes = self.read::<{ 8 * PROLOG_WINDOW }>(start.wrapping_sub(header_size as u64));
        let (header, code) = bytes.split_at_checked(header_size).unwrap_or_default();
        // Since the sample it may have been unloaded, and its memory cleared or put to another use.
        let is_gone = matches!(code, [] | [0, 0, 0, 0, ..]);
        if is_gone || !(body.is_precompiled || is_code_header(header, start)) {
            return Rule::unread(self.architecture, start, address);
        }
        let (range, prolog) = (start..start + u64::from(body.size), &code[..code.len().min(PROLOG_WINDOW)]);
        let ahead = match address {
            CodeAddress::Instruction(ip) => {
                let nearby = code.get((ip - start) as usize..).and_then(|rest| rest.get(..CODE_WINDOW));
                nearby.map_or_else(|| self.read::<CODE_WINDOW>(ip), <[u8]>::to_vec)
            }
            CodeAddress::Return(_) => Vec::new(),
        };
        Rule::managed(self.architecture, &Method { range, prolog, is_funclet: false }, address, &ahead)
    }

    fn frame(&mut self, module: ModuleId, relative: u64, in_process: Option<CodeAddress>) -> SiteFrame {
        let frame = self.trace.frames.intern(Frame::Address { module, address: relative });
        let address = in_process.and_then(|address| NonZeroU64::new(address.for_lookup()));
        SiteFrame { raw: RawFrame { frame, address }, is_provisional: false }
    }

    fn undescribed_rule(&mut self, address: CodeAddress) -> Rule {
        Rule::undescribed(self.architecture, address, &self.read::<CODE_WINDOW>(address.value()))
    }

    fn read<const LENGTH: usize>(&mut self, address: u64) -> Vec<u8> {
        let mut bytes = [0; LENGTH];
        let length = self.machine.read_code(self.pid, address, &mut bytes);
        bytes[..length].to_vec()
    }
}

/// Whether `bytes` could be the pointer that the runtime puts before the JIT-compiled method at `start`.
fn is_code_header(bytes: &[u8], start: u64) -> bool {
    // The runtime maps its heaps close together, though its garbage collector may reserve terabytes between them.
    const REACH: u64 = 1 << 44;
    let pointer = bytes.try_into().map_or(0, u64::from_le_bytes);
    pointer != 0 && pointer.is_multiple_of(8) && pointer.abs_diff(start) < REACH
}

/// The rule for ReadyToRun code, read from the file so that it also works once the process is gone.
fn precompiled_rule(architecture: Architecture, module: &ModuleCode, rva: u64, address: CodeAddress) -> Rule {
    let Unwinding::Managed(Some(functions)) = &module.unwinding else { return Rule::FRAME_POINTER };
    let Some(function) = u32::try_from(rva).ok().and_then(|rva| functions.function_at(rva)) else {
        return Rule::stub(architecture, address);
    };
    let start = address.for_lookup().wrapping_sub(rva - u64::from(function.begin));
    let range = start..start.wrapping_add((function.end - function.begin).into());
    let read = |from: u64, length: usize| {
        let offset = function.file_offset.saturating_add(from.wrapping_sub(start));
        let mut bytes = vec![0; length.min(range.end.saturating_sub(from) as usize)];
        module.file.read_exact_at(&mut bytes, offset).map(|()| bytes).unwrap_or_default()
    };
    let prolog = read(start, PROLOG_WINDOW);
    let ahead = if let CodeAddress::Instruction(ip) = address { read(ip, CODE_WINDOW) } else { Vec::new() };
    Rule::managed(
        architecture,
        &Method { range, prolog: &prolog, is_funclet: function.is_funclet },
        address,
        &ahead,
    )
}
