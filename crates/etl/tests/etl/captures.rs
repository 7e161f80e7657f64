//! Captures from Windows, against the counts of PerfView and of an independent reader.

use std::collections::BTreeMap;

use perfbridge_clr::ClrEvent;
use perfbridge_etl::Capture;
use perfbridge_testkit::{fixture, require};
use perfbridge_trace::{MarkerKind, ViewKind};

use crate::shown::*;

#[derive(Debug, Default, PartialEq)]
struct Counts {
    /// Less the idle ones outside DPCs and interrupts.
    samples: usize,
    /// In microseconds, and its thread.
    first_sample: Option<(u64, u64)>,
    image_loads: usize,
    image_unloads: usize,
    jit_loads: usize,
    buffers: usize,
    records: usize,
}

fn counts(capture: &mut Capture<'_>) -> Counts {
    let mut counts = Counts { buffers: capture.buffer_count(), ..Counts::default() };
    let mut latest = 0;
    each_event(capture, |event| {
        assert!(std::mem::replace(&mut latest, event.time) <= event.time);
        counts.records += 1;
        match event.metadata.name.as_str() {
            "PerfInfo/Sample" if event.thread != 0 || event.payload[14] & 3 != 0 => {
                counts.samples += 1;
                counts.first_sample.get_or_insert(((event.time + 500) / 1000, event.thread));
            }
            "Image/Load" => counts.image_loads += 1,
            "Image/Unload" => counts.image_unloads += 1,
            _ if matches!(event.clr(), Some(ClrEvent::MethodLoad(method)) if method.is_jitted()) => {
                counts.jit_loads += 1
            }
            _ => {}
        }
    });
    counts
}

/// The root with the most samples, and their number.
fn busiest(samples: &[Shown]) -> (&str, usize) {
    let mut roots = BTreeMap::<_, usize>::new();
    samples.iter().for_each(|sample| *roots.entry(sample.lines[0].as_str()).or_default() += 1);
    roots.into_iter().max_by_key(|&(_, count)| count).unwrap()
}

#[test]
fn a_compressed_capture_with_stack_keys() {
    let mut zip = require!(zipped(X64));
    let mut capture = Capture::unzip(&mut zip).unwrap();
    let expected = Counts {
        samples: 6320,
        first_sample: Some((29_446, 584)),
        image_loads: 35,
        image_unloads: 32,
        jit_loads: 290,
        buffers: 360,
        records: 179_474,
    };
    assert_eq!(counts(&mut capture), expected);

    let trace = read(capture);
    let samples = shown(&trace, &ViewKind::Cpu);
    assert_eq!(trace.view(&ViewKind::Cpu).unwrap().total(), 6_215_000_000);
    assert!(
        samples[0].lines[0].starts_with("Process64 System (4)")
            && samples[0].lines[1].starts_with("Thread (584)")
    );
    assert_eq!(busiest(&samples), ("Process64 Test.x64 (3676) Args: ", 5129));
    assert_eq!(inclusive(&samples, "Test.x64!Test.Program.Main(class System.String[])"), 4935);
    assert_eq!(inclusive(&samples, "BROKEN"), 117);
    let is_leaf =
        |sample: &&Shown| sample.lines.last().unwrap() == "mscorlib!System.DateTime.GetDatePart(int32)";
    assert_eq!(samples.iter().filter(is_leaf).count(), 1856);
    assert_eq!(
        trace.markers.iter().filter(|marker| matches!(marker.kind, MarkerKind::Jit { .. })).count(),
        290
    );
    assert_eq!(notes(&trace), "", "buffer 24, which ends directly after a word of flags, is sound too");
}

#[test]
fn a_32_bit_process_with_ngen_pdbs() {
    let mut zip = require!(zipped(X86));
    let mut capture = Capture::unzip(&mut zip).unwrap();
    let expected = Counts {
        samples: 4854,
        first_sample: Some((22_401, 3488)),
        image_loads: 111,
        image_unloads: 109,
        jit_loads: 186,
        buffers: 405,
        records: 185_961,
    };
    assert_eq!(counts(&mut capture), expected);

    let trace = read(capture);
    let samples = shown(&trace, &ViewKind::Cpu);
    assert_eq!(trace.view(&ViewKind::Cpu).unwrap().total(), 4_664_000_000);
    assert!(samples[0].lines[0].starts_with("Process32 PerfView (1876) Args: start /AcceptEula"));
    assert_eq!(busiest(&samples), ("Process32 test (1980) Args: ", 2931));
    assert_eq!(inclusive(&samples, "test!Test.Main()"), 2344);
    assert_eq!(inclusive(&samples, "BROKEN"), 745);
    assert!(has_ngen_names(&samples));
    assert!(notes(&trace).contains("no rundown of PerfView (1876)"), "{}", notes(&trace));
}

/// For the CPU samples of [`X86`].
pub(crate) fn has_ngen_names(samples: &[Shown]) -> bool {
    let sample = samples.iter().find(|sample| (sample.time + 500) / 1000 == 118_538).unwrap();
    assert!(sample.lines[1].starts_with("Thread (3488)"));
    sample.lines.iter().any(|line| line == "mscorlib!System.IO.File.InternalExists(System.String)")
}

#[test]
fn captures_without_samples_say_so() {
    let check = |mut capture: Capture<'_>, records| {
        assert_eq!(count_events(&mut capture), records);
        let trace = read(capture);
        assert!(trace.view(&ViewKind::Cpu).is_none());
        assert!(notes(&trace).starts_with("This capture has no CPU samples."), "{}", notes(&trace));
    };
    for (name, records) in
        [("msbuild.etl.zip", 5871), ("gcevents.etl.zip", 71), (SPLIT, 62_379 + 16_335 + 4 + 22_035)]
    {
        check(Capture::unzip(&mut require!(zipped(name))).unwrap(), records);
    }
    check(open_file(&require!(fixture("etl/SelfDescribingSingleEvent.etl"))), 23);
}
