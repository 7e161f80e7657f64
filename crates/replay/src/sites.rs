//! What lies at each code address of one process: its frame, and how to get to its caller.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use perfbridge_clr::memory::NamedMethod;
use perfbridge_symbolizer::SharedFile;
use perfbridge_trace::{Frame, FrameId, ModuleId, Trace};
use perfbridge_unwind::{Architecture, CODE_WINDOW, Code, CodeAddress, Rule, Site};

use crate::address_space::{AddressSpace, SiteFrame};
use crate::code::map::{Content, Entry};
use crate::code::{ALWAYS, NamedBody, rules};
use crate::images::{FileId, Images, ModuleCode, Unwinding};
use crate::{Change, Load, LoadedCode, Machine, Mapping, RawFrame};

/// An [`AddressSpace`] with all that it takes to learn a new address.
pub(crate) struct Explorer<'a> {
    pub(crate) pid: u32,
    /// When the addresses were sampled, on the records' clock.
    pub(crate) time: u64,
    pub(crate) architecture: Architecture,
    pub(crate) space: &'a mut AddressSpace,
    pub(crate) images: &'a mut Images,
    pub(crate) trace: &'a mut Trace,
    pub(crate) changes: &'a mut Vec<Change>,
    pub(crate) machine: &'a mut dyn Machine,
}

/// What generated code lay at an address.
enum Generated {
    /// An entry of the code map, and its start.
    Mapped(u64, Entry),
    /// What has no entry, and the times for which that holds.
    Nameless(LoadedCode, Range<u64>),
    Unknown,
}

impl Code for Explorer<'_> {
    type Frame = SiteFrame;

    #[inline]
    fn site(&mut self, address: CodeAddress) -> Option<&Site<SiteFrame>> {
        let is_current = |site: &Site<SiteFrame>| {
            !site.frame.is_temporary
                || self.space.site_times.get(&address).is_some_and(|times| times.contains(&self.time))
        };
        if !self.space.sites.get(&address).is_some_and(is_current) {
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
        self.space.make_room_for_site();
        // .NET turns a fault into a call from the faulting instruction. No real call returns to a method's start.
        let meant = match address {
            CodeAddress::Return(start) if self.starts_method(&mapping, start) => {
                CodeAddress::Instruction(start)
            }
            _ => address,
        };
        let in_file = (!mapping.is_generated()).then(|| self.site_in_file(&mapping, meant)).flatten();
        let (mut site, times) = match in_file {
            Some(site) => (site, ALWAYS),
            None => self.site_without_file(&mapping, meant),
        };
        if times != ALWAYS {
            site.frame.is_temporary = true;
            self.space.site_times.insert(address, times);
        }
        self.space.sites.insert(address, site);
    }

    fn starts_method(&mut self, mapping: &Mapping, address: u64) -> bool {
        let starts_function = |module: &ModuleCode, relative: u64| {
            let Unwinding::Managed(Some(functions)) = &module.unwinding else { return false };
            u32::try_from(relative)
                .is_ok_and(|rva| functions.function_at(rva).is_some_and(|found| found.begin == rva))
        };
        if !mapping.is_generated() {
            return self
                .locate(mapping, address)
                .is_some_and(|(module, relative)| starts_function(module, relative));
        }
        match self.generated_code(address) {
            Generated::Mapped(base, Entry { content: Content::Image(module), .. }) => {
                starts_function(&module, address - base)
            }
            Generated::Mapped(start, _) => start == address,
            Generated::Nameless(..) | Generated::Unknown => false,
        }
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
            let middle = mapping.range.start.midpoint(mapping.range.end);
            let (module, relative) = if mapping.is_generated() {
                let Generated::Mapped(base, Entry { content: Content::Image(module), .. }) =
                    self.generated_code(middle)
                else {
                    return None;
                };
                (module.id, middle - base)
            } else {
                let (module, relative) = self.locate(mapping, middle)?;
                matches!(module.unwinding, Unwinding::Managed(_)).then_some((module.id, relative))?
            };
            Some((mapping.range.clone(), module, relative.wrapping_sub(middle - mapping.range.start)))
        };
        // A bundle has any name, so only what surely is none is passed over.
        let may_be_assembly = |mapping: &&Mapping| {
            let is_library = mapping.file_path().ends_with(".so") || mapping.file_path().contains(".so.");
            !is_library && !mapping.is_jit_memory() && !mapping.path.starts_with("[v")
        };
        mappings.iter().filter(may_be_assembly).filter_map(place).collect()
    }

    fn open(&mut self, mapping: &Mapping) -> Option<FileId> {
        *self.space.files.entry((Arc::clone(&mapping.path), mapping.inode)).or_insert_with(|| {
            let (key, file) = self.machine.open(self.pid, mapping)?;
            self.images.add(key, file, mapping)
        })
    }

    fn site_in_file(&mut self, mapping: &Mapping, address: CodeAddress) -> Option<Site<SiteFrame>> {
        let architecture = self.architecture;
        let (module, relative) = self.locate(mapping, address.for_lookup())?;

        let (rule, runtime_may_know) = match &module.unwinding {
            Unwinding::Native(None) if !module.starts_threads && &*mapping.path != "[vdso]" => (None, false),
            Unwinding::Native(table) => {
                let read = |at, size| mapped_bytes(mapping, &module.file, at, size).unwrap_or_default();
                let described = table.as_ref().and_then(|table| table.rule(relative));
                (described.or_else(|| Some(Rule::followed(architecture, address, read))), false)
            }
            Unwinding::Managed(_) => {
                (Some(rules::precompiled(architecture, module, relative, address)), true)
            }
        };
        // A program with no table at all, as Go's are, chains every frame up to its own first.
        let starts_threads = module.starts_threads || matches!(module.unwinding, Unwinding::Native(None));
        let id = module.id;
        let rule = rule.unwrap_or_else(|| self.undescribed_rule(address));
        let frame = self.frame(id, relative, runtime_may_know.then_some(address));
        Some(Site { frame, rule, starts_threads })
    }

    /// Also says for which times the site holds.
    fn site_without_file(
        &mut self,
        mapping: &Mapping,
        address: CodeAddress,
    ) -> (Site<SiteFrame>, Range<u64>) {
        let (architecture, looked_up) = (self.architecture, address.for_lookup());
        if mapping.is_generated() && !std::mem::replace(&mut self.space.ran_generated_code, true) {
            self.changes.push(Change::RanGeneratedCode(self.pid));
        }
        // A file that cannot be read is no business of the runtime's.
        let code = if mapping.is_generated() {
            self.generated_code(looked_up)
        } else {
            self.reported_code(looked_up)
        };
        let (frame, rule, times) = match code {
            Generated::Mapped(base, Entry { content: Content::Image(module), .. }) => {
                let rule = rules::precompiled(architecture, &module, looked_up - base, address);
                (self.frame(module.id, looked_up - base, None), rule, ALWAYS)
            }
            Generated::Mapped(start, entry) => {
                let rule =
                    rules::in_memory(architecture, (start, &entry), address, |at, size| self.read(at, size));
                let frame = match &entry.content {
                    // What is collectible keeps its address, in case its name has to be withdrawn.
                    Content::Method(body) => {
                        let frame = self.named_frame(body, (looked_up - start) as u32);
                        site_frame(frame, (entry.times != ALWAYS).then_some(address))
                    }
                    _ => self.unnamed_frame(mapping, address),
                };
                (frame, rule, entry.times)
            }
            Generated::Nameless(LoadedCode::UnconfirmedMethod, times) => {
                (self.unnamed_frame(mapping, address), Rule::unread(architecture, 0, address), times)
            }
            Generated::Nameless(code, times) => {
                let is_stub = match code {
                    LoadedCode::Stub => true,
                    // With W^X the runtime's memory has a name. Without, only its place tells it from another JIT's.
                    LoadedCode::NoMethod { is_near_code } => {
                        mapping.is_jit_memory() || is_near_code && !self.space.has_jit_memory
                    }
                    _ => false,
                };
                let frame = match is_stub {
                    true => site_frame(self.trace.frames.intern(Frame::Stub), None),
                    false => self.unnamed_frame(mapping, address),
                };
                let is_foreign = !is_stub && !mapping.is_jit_memory();
                (
                    frame,
                    if is_foreign {
                        self.undescribed_rule(address)
                    } else {
                        Rule::stub(architecture, address)
                    },
                    times,
                )
            }
            Generated::Unknown => {
                self.space.has_unexplained_code |= !mapping.is_generated();
                let is_in_doubt = self.is_source_in_doubt();
                self.space.note_doubt(is_in_doubt);
                let is_provisional =
                    (is_in_doubt || self.space.awaited().is_some()) && mapping.is_generated();
                let rule = match is_provisional && self.space.knows_methods() {
                    true => Rule::stub(architecture, address),
                    false => self.undescribed_rule(address),
                };
                // A source in doubt may know it at the next walk.
                let times = if is_in_doubt { 0..0 } else { ALWAYS };
                (SiteFrame { is_provisional, ..self.unnamed_frame(mapping, address) }, rule, times)
            }
        };
        (Site { frame, rule, starts_threads: false }, times)
    }

    pub(crate) fn is_source_in_doubt(&mut self) -> bool {
        self.machine.code_source(self.pid).is_some_and(|source| source.is_in_doubt())
    }

    fn reported_code(&self, address: u64) -> Generated {
        let reported = self
            .space
            .code
            .at(address)
            .filter(|(_, entry)| matches!(entry.content, Content::Reported { .. }));
        reported.map_or(Generated::Unknown, |(start, entry)| Generated::Mapped(start, entry.clone()))
    }

    /// From the code map, unless the process's code source can do better.
    fn generated_code(&mut self, address: u64) -> Generated {
        let known = self.space.code.at(address).map(|(start, entry)| (start, entry.clone()));
        let current = known.clone().filter(|(_, entry)| entry.times.contains(&self.time));
        let has_name =
            current.as_ref().is_some_and(|(_, entry)| !matches!(entry.content, Content::Reported { .. }));
        let source = if has_name { None } else { self.machine.code_source(self.pid) };
        let Some(Load { range, times, code }) = source.and_then(|source| source.find(address, self.time))
        else {
            return current.map_or(Generated::Unknown, |(start, entry)| Generated::Mapped(start, entry));
        };
        let Self { images, trace, changes, .. } = self;
        let content = match (code, known) {
            (LoadedCode::Method(method, _), Some((_, Entry { content: Content::Method(body), .. })))
                if body.fingerprint == method.fingerprint =>
            {
                Content::Method(body)
            }
            (LoadedCode::Method(method, funclets), _) => {
                let body =
                    NamedBody::new(*method, &funclets, trace, &mut module_of(self.pid, images, changes));
                Content::Method(Arc::new(body))
            }
            (LoadedCode::Image(image, bundle), _) => Content::Image(Arc::new(images.unpacked(
                self.pid,
                *image,
                bundle,
                self.architecture,
                trace,
                changes,
            ))),
            (nameless, _) => return Generated::Nameless(nameless, times),
        };
        self.space.code.load(range, times, content);
        self.space
            .code
            .at(address)
            .map_or(Generated::Unknown, |(start, entry)| Generated::Mapped(start, entry.clone()))
    }

    fn named_frame(&mut self, body: &NamedBody, offset: u32) -> FrameId {
        body.frame(offset, self.trace, &mut module_of(self.pid, self.images, self.changes))
    }

    fn unnamed_frame(&mut self, mapping: &Mapping, address: CodeAddress) -> SiteFrame {
        self.space.unnamed_sites.insert(address.for_lookup());
        let module = self.images.opaque(mapping, self.trace);
        self.frame(module, 0, Some(address))
    }

    fn frame(&mut self, module: ModuleId, relative: u64, in_process: Option<CodeAddress>) -> SiteFrame {
        site_frame(self.trace.frames.intern(Frame::Address { module, address: relative }), in_process)
    }

    fn undescribed_rule(&mut self, address: CodeAddress) -> Rule {
        Rule::undescribed(self.architecture, address, &self.read(address.value(), CODE_WINDOW))
    }

    fn read(&mut self, address: u64, size: usize) -> Vec<u8> {
        let source = self.machine.code_source(self.pid);
        if let Some(bytes) = source.and_then(|source| source.read_code(address, size, self.time)) {
            return bytes;
        }
        let mut bytes = vec![0; size];
        let length = self.machine.read_code(self.pid, address, &mut bytes);
        bytes.truncate(length);
        bytes
    }
}

/// Up to `size` bytes at `address`, from the file, which outlives the process.
fn mapped_bytes(mapping: &Mapping, file: &SharedFile, address: u64, size: usize) -> Option<Vec<u8>> {
    let offset = address.checked_sub(mapping.range.start)?.checked_add(mapping.file_offset)?;
    let mut bytes = vec![0; mapping.range.end.checked_sub(address)?.min(size as u64) as usize];
    let length = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(length);
    Some(bytes)
}

fn site_frame(frame: FrameId, in_process: Option<CodeAddress>) -> SiteFrame {
    let address = in_process.and_then(|address| NonZeroU64::new(address.for_lookup()));
    SiteFrame { raw: RawFrame { frame, address }, is_provisional: false, is_temporary: false }
}

fn module_of(
    pid: u32,
    images: &mut Images,
    changes: &mut Vec<Change>,
) -> impl FnMut(&NamedMethod, &mut Trace) -> ModuleId {
    move |method, trace| {
        images.assembly_row(pid, &method.assembly.module, method.assembly.file.as_ref(), trace, changes)
    }
}
