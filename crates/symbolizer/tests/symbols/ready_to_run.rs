//! Names and IL offsets read from assemblies, against those that the runtime itself reports.

use std::collections::HashMap;
use std::path::PathBuf;

use perfbridge_symbolizer::{Detail, Image, LocalFiles, MappedFile, ReadyToRunFunctions, symbolize};
use perfbridge_testkit::require;
use perfbridge_trace::{Frame, FrameId, JitCode, Trace};

use crate::runtime::{Method, Run, versions};
use crate::support::{open, shown_frame};

/// Turns a run's addresses into frames, as the collector does.
struct Locator<'a> {
    run: &'a Run,
    files: HashMap<PathBuf, MappedFile>,
    trace: Trace,
}

impl<'a> Locator<'a> {
    fn new(run: &'a Run) -> Self {
        Self { run, files: HashMap::new(), trace: Trace::default() }
    }

    fn locate(&mut self, address: u64) -> (Image, u64) {
        let mapping = self.run.mappings.iter().find(|mapping| mapping.addresses.contains(&address)).unwrap();
        let file = self.files.entry(mapping.path.clone()).or_insert_with(|| open(&mapping.path));
        let (image, rva) = file.locate(address - mapping.addresses.start + mapping.offset).unwrap();
        (file.image(image).unwrap().clone(), rva)
    }

    fn frame(&mut self, address: u64) -> FrameId {
        let (image, address) = self.locate(address);
        let known =
            self.trace.modules.iter().find(|(_, module)| module.path == image.module.path).map(|(id, _)| id);
        let module = known.unwrap_or_else(|| self.trace.modules.push(image.module));
        self.trace.frames.intern(Frame::Address { module, address })
    }
}

fn precompiled(run: &Run) -> impl Iterator<Item = &Method> {
    run.methods.iter().filter(|method| !method.is_jitted)
}

#[track_caller]
fn assert_names_match(run: &Run, label: &str) {
    let mut locator = Locator::new(run);
    let mut expected = Vec::new();
    for method in precompiled(run) {
        let name = format!("{}!{}", run.modules[&method.module].name, method.name);
        // The last byte is in the last funclet, if there is one.
        expected
            .extend([0, method.size - 1].map(|offset| (locator.frame(method.start + offset), name.clone())));
    }
    symbolize(&mut locator.trace, &LocalFiles, Detail::Names);
    let pairs = expected.iter().map(|(frame, name)| (shown_frame(&locator.trace, *frame), name));
    let wrong: Vec<_> = pairs.filter(|(ours, theirs)| ours != *theirs).collect();
    assert!(
        wrong.is_empty(),
        "{label}: {} of {} differ: {:#?}",
        wrong.len(),
        expected.len(),
        &wrong[..wrong.len().min(12)]
    );
    assert!(expected.len() > 4000, "{label}: only {} addresses", expected.len());
    for shape in ["`2[System.__Canon,", "+<>c.", "required_modifier ", "refany", "<!!0>"] {
        assert!(expected.iter().any(|(_, name)| name.contains(shape)), "{label}: no name has {shape}");
    }
}

#[test]
fn names_equal_those_in_the_runtimes_rundown() {
    for major in versions() {
        assert_names_match(&*require!(Run::of(major)), &format!(".NET {major}"));
    }
}

#[test]
fn a_single_file_app_has_the_same_names_and_lines() {
    let run = require!(Run::of_bundle());
    assert!(run.mappings.iter().all(|mapping| mapping.path.extension().is_none_or(|suffix| suffix != "dll")));
    assert_names_match(&run, "the bundle");
    assert_lines_match(&run, 10);
}

#[test]
fn functions_start_where_the_runtime_says_and_funclets_follow() {
    for major in versions() {
        let run = require!(Run::of(major));
        let (mut locator, mut tables, mut funclets) = (Locator::new(&run), HashMap::new(), 0);
        for method in precompiled(&run) {
            let (image, rva) = locator.locate(method.start);
            let table = tables
                .entry(image.module.path)
                .or_insert_with(|| ReadyToRunFunctions::parse(&image.file).unwrap());
            let [first, last] =
                [rva, rva + method.size - 1].map(|rva| table.function_at(rva as u32).unwrap());
            assert_eq!(
                (first.begin.into(), first.is_funclet, last.end.into()),
                (rva, false, rva + method.size)
            );
            assert_eq!(last.is_funclet, last != first);
            funclets += usize::from(last.is_funclet);
        }
        assert!(funclets > 100);
    }
}

#[test]
fn il_offsets_and_lines_equal_those_in_the_runtimes_stack_traces() {
    for major in versions() {
        assert_lines_match(&*require!(Run::of(major)), major);
    }
}

#[track_caller]
fn assert_lines_match(run: &Run, major: u32) {
    let mut locator = Locator::new(run);
    let mut expected = Vec::new();
    for seen in run.frames.iter().filter(|seen| seen.il_offset >= 0) {
        let is_it = |method: &&Method| {
            method.token == Some(seen.token) && run.modules[&method.module].name == seen.assembly
        };
        // A token does not tell the instantiations of a generic method apart.
        let [method] = *run.methods.iter().filter(is_it).collect::<Vec<_>>() else { continue };
        // Later runtimes look up the call, and 3.1 what follows it.
        let offset = seen.native_offset - u32::from(major > 3);
        let frame = if method.is_jitted {
            let trace = &mut locator.trace;
            let module = Some(trace.modules.push(run.modules[&method.module].clone()));
            let function = trace.texts.intern_ref(method.name.as_str());
            let code =
                JitCode { module, function, tier: None, token: method.token, il_map: method.il_map.clone() };
            let code = trace.code.push(code);
            trace.frames.intern(Frame::Jit { code, offset })
        } else {
            locator.frame(method.start + u64::from(offset))
        };
        expected.push((frame, method, seen));
    }
    symbolize(&mut locator.trace, &LocalFiles, Detail::Lines);
    for &(frame, method, seen) in &expected {
        let location = locator.trace.symbols.locations(frame).first();
        // The runtime says 0 for code that comes from no IL.
        let il = location
            .and_then(|location| location.il)
            .map_or((seen.token, 0), |il| (il.token, il.offset as i32));
        let line = location.and_then(|location| location.source).map_or(0, |source| source.line);
        assert_eq!(
            (il, line),
            ((seen.token, seen.il_offset), seen.line),
            ".NET {major}: {} at {}",
            method.name,
            seen.native_offset
        );
    }
    assert!(expected.iter().filter(|(_, method, seen)| !method.is_jitted && seen.il_offset > 0).count() > 10);
    assert!(expected.iter().filter(|(.., seen)| seen.line > 0).count() > 10);
}
