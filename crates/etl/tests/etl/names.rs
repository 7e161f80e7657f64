//! Where frames get their names.

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::{Provider, read_nettrace};
use perfbridge_symbolizer::{Detail, LocalFiles, ModuleSymbols, symbolize};
use perfbridge_testkit::dotnet::{App, framework, with_event_pipe};
use perfbridge_testkit::require;
use perfbridge_trace::{MarkerKind, Module, ModuleKind, Tier, Trace, ViewKind};

use crate::log::*;
use crate::shown::*;

/// The runtime's events of a stream, as it would have written them to ETW.
fn as_etl(stream: &[u8]) -> Log {
    let mut records = Vec::new();
    let parser = Parser::read_all(stream, |event| {
        let provider = match event.metadata.provider {
            Provider::Runtime => RUNTIME,
            Provider::Rundown => RUNDOWN,
            _ => return,
        };
        let kind = (provider, event.metadata.id as u16, event.metadata.version as u8);
        records.push((event.time, event.thread as u32, kind, event.payload.to_vec(), event.stack.to_vec()));
    });
    records.sort_by_key(|record| record.0);
    let (start, mut log) = (parser.unwrap().header().unwrap().start, Log::new());
    for (time, tid, kind, payload, stack) in records {
        log.at((time - start) / 1000).modern(kind, tid, &[], payload);
        if !stack.is_empty() {
            log.modern((RUNTIME, 82, 0), tid, &[], bytes![0u32, stack.len() as u32, log.pointers(&stack)]);
        }
    }
    log
}

#[test]
fn the_same_runtime_events_give_the_same_names_as_in_a_nettrace() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = require!(App::build("Busy", 10)).command(["exceptions,contention,gc"]);
    let run = with_event_pipe(&mut command, "Microsoft-Windows-DotNETRuntime:c019:5", file.path()).output();
    assert!(run.unwrap().status.success());
    let stream = std::fs::read(&file).unwrap();
    let (ours, theirs) = (read(open(&as_etl(&stream).bytes())), read_nettrace(&stream[..]).unwrap());

    // EventPipe's stacks have no native frames, and so never reach where Windows starts a thread.
    let stacks = |trace, view| {
        Vec::from_iter(shown(trace, view).iter().map(|sample| sample.frames().replace("BROKEN;", "")))
    };
    for view in [&ViewKind::Exceptions, &ViewKind::Contention] {
        assert_eq!(stacks(&ours, view), stacks(&theirs, view));
    }
    assert_eq!(
        inclusive(&shown(&ours, &ViewKind::Exceptions), "Busy!Busy.Faults.Reserve(class System.String)"),
        120
    );
    assert_eq!(ours.view(&ViewKind::Alloc).unwrap().total(), theirs.view(&ViewKind::Alloc).unwrap().total());
    let markers = |trace: &Trace| {
        let name = |kind: &MarkerKind| match kind {
            MarkerKind::Gc(gc) => format!("{} {} {:?}", gc.number, gc.generation, gc.sizes_after),
            kind => format!("{kind:?}"),
        };
        let mut all: Vec<_> = trace.markers.iter().map(|marker| name(&marker.kind)).collect();
        all.sort();
        all
    };
    assert_eq!(markers(&ours), markers(&theirs));
}

#[test]
fn a_ready_to_run_image_is_named_from_its_own_file() {
    const BASE: u64 = 0x1_0000_0000;
    let path = require!(framework(8)).join("System.Linq.dll").display().to_string();
    let mut symbols =
        ModuleSymbols::open(&Module::new(ModuleKind::Managed, &path), &LocalFiles, Detail::Names);
    let is_range = |address: &u64| {
        symbols.name(*address).is_ok_and(|name| name == "System.Linq.Enumerable.Range(int32,int32)")
    };
    let address = (0..1 << 20).step_by(16).find(is_range).unwrap();
    let image = std::fs::read(&path).unwrap();
    let word = |at: usize| u32::from_le_bytes(image[at..][..4].try_into().unwrap());
    let size = u64::from(word(word(0x3c) as usize + 0x50));

    let leaf = |size| {
        let mut log = Log::new().with_process();
        log.image(OPENING_RUNDOWN, PID, BASE, size, &path)
            .at(10)
            .sample_with_stack(TID, &[BASE + address, NTDLL]);
        log.modern((RUNDOWN, 154, 1), TID, &[], bytes![2u64, [0; 16], path.as_str(), "", 0u16]);
        let mut trace = read(open(&log.bytes()));
        symbolize(&mut trace, &LocalFiles, Detail::Names);
        shown(&trace, &ViewKind::Cpu)[0].frames()
    };
    assert_eq!(leaf(size), "ntdll!?;System.Linq!System.Linq.Enumerable.Range(int32,int32)");
    assert_eq!(leaf(size + 0x1000), "ntdll!?;System.Linq!?", "another build gives no names");
}

#[test]
fn an_ngen_image_without_a_pdb_is_named_by_the_rundown() {
    let (il, native) = (r"C:\GAC\mscorlib.dll", r"C:\NativeImages\mscorlib.ni.dll");
    let mut log = Log::new().with_process();
    log.image(
        OPENING_RUNDOWN,
        PID,
        0x900_0000,
        0x2000,
        r"\Device\HarddiskVolume2\NativeImages\MSCORLIB.NI.DLL",
    );
    log.at(10).sample_with_stack(TID, &[0x900_1010, 0x900_1900, NTDLL]);
    let method =
        bytes![1u64, 2u64, 0x900_1000u64, 64u32, 0x0600_0001u32, 0u32, "System.String", "Trim", "void  ()"];
    log.modern((RUNDOWN, 144, 1), TID, &[], method);
    log.modern((RUNDOWN, 154, 1), TID, &[], bytes![2u64, [0; 16], il, native, 0u16]);
    let trace = read(open(&log.bytes()));
    assert_eq!(shown(&trace, &ViewKind::Cpu)[0].frames(), "ntdll!?;mscorlib!?;mscorlib!System.String.Trim()");
    assert_eq!(trace.code.rows()[0].tier, Some(Tier::PreJit));
}

#[test]
fn a_native_image_gets_names_and_lines_from_the_pdb_that_merging_identified() {
    const BASE: u64 = 0x1_8000_0000;
    let folder = tempfile::tempdir().unwrap();
    let image = std::fs::read(require!(perfbridge_testkit::native::pe(folder.path(), "x86_64"))).unwrap();
    let record = &image[image.windows(4).position(|bytes| bytes == b"RSDS").unwrap() + 4..];
    let signature = perfbridge_trace::Guid(record[..16].try_into().unwrap());

    let leaf = |age| {
        let mut log = Log::new().with_process();
        log.at(5).image_pdb(PID, BASE, signature, age, r"D:\build\ORDERS.pdb").image(
            START,
            PID,
            BASE,
            0x5000,
            "Orders.dll",
        );
        log.at(10).sample_with_stack(TID, &[BASE + 0x1000, NTDLL]);
        std::fs::write(folder.path().join("Run.etl"), log.bytes()).unwrap();
        let trace = read(open_file(&folder.path().join("Run.etl")));
        assert!(!notes(&trace).contains("not merged"));
        (
            shown(&trace, &ViewKind::Cpu)[0].lines[3].clone(),
            trace.source_files.rows().first().map(|file| file.path.clone()),
        )
    };
    let (name, source) = leaf(record[16].into());
    assert!(
        name.starts_with("orders!") && name != "orders!?" && source.unwrap().ends_with("orders.cpp"),
        "{name}"
    );
    assert_eq!(leaf(u32::from(record[16]) + 1), ("orders!?".to_owned(), None));
}
