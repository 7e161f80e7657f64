//! Captures in several files.

use std::fs;
use std::io::{Cursor, Write};

use perfbridge_archive::Unzip;
use perfbridge_etl::Capture;
use perfbridge_testkit::require;
use perfbridge_trace::{MarkerKind, ViewKind};

use crate::captures::has_ngen_names;
use crate::log::*;
use crate::shown::*;

const JITTED: u64 = 0x1234_0000;
const NAMED: &str = "ntdll!?;Shop!Shop.Orders.Total(int32)";

fn add_sample(log: &mut Log) -> &mut Log {
    log.at(500).sample_with_stack(TID, &[JITTED, NTDLL])
}

fn add_rundown(log: &mut Log) -> &mut Log {
    let method =
        bytes![1u64, 2u64, JITTED, 64u32, 0x0600_0001u32, 8u32, "Shop.Orders", "Total", "void  (int32)"];
    log.at(10_500_000).modern((RUNDOWN, 144, 1), TID, &[], method);
    log.modern((RUNDOWN, 154, 1), TID, &[], bytes![2u64, [0; 16], r"C:\x\Shop.dll", "", 0u16])
}

/// As PerfView leaves them before it merges: the main log, the kernel's and the rundown's.
fn parts() -> [Vec<u8>; 3] {
    let mut kernel = Log::new().with_process();
    kernel.image(OPENING_RUNDOWN, PID, 0x9000_0000, 0x1000, "coreclr.dll");
    let mut rundown = Log { session: [10_400_000, 11_000_000], ..Log::new() };
    [
        Log { session: [200, 10_000_000], ..Log::new() }.bytes(),
        add_sample(&mut kernel).bytes(),
        add_rundown(&mut rundown).bytes(),
    ]
}

fn zip_of(files: &[(&str, &[u8])]) -> Unzip<Cursor<Vec<u8>>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    Unzip::new(zip.finish().unwrap()).unwrap()
}

#[track_caller]
fn only_sample(trace: &perfbridge_trace::Trace) -> (u64, String) {
    let [sample] = &shown(trace, &ViewKind::Cpu)[..] else { panic!("{:?}", trace.views) };
    (sample.time, sample.frames())
}

#[test]
fn the_parts_beside_a_log_are_read_with_it() {
    let (folder, [main, kernel, rundown]) = (tempfile::tempdir().unwrap(), parts());
    let add = |name: &str, content: &[u8]| fs::write(folder.path().join(name), content).unwrap();
    let read = || read(open_file(&folder.path().join("Run.etl")));
    add("Run.etl", &main);
    add("RUN.KERNEL.ETL", &kernel);
    add("Run2.kernel.etl", &kernel);
    let without_rundown = read();
    assert_eq!(only_sample(&without_rundown), (500_000, "ntdll!?;?!?".to_owned()));
    let said = notes(&without_rundown);
    assert!(said.contains("is not merged") && said.contains("no rundown of Shop (100)"), "{said}");

    add("Run.clrRundown.etl", &rundown);
    add("Run.user.etl", &add_sample(&mut Log { session: [0, 100], ..Log::new() }).bytes());
    add("Run.clr.etl", b"no log");
    let whole = read();
    assert_eq!(only_sample(&whole).1, NAMED);
    let said = notes(&whole);
    assert!(said.contains("Run.user.etl was left out: it is from another recording"), "{said}");
    assert!(said.contains("Run.clr.etl was left out") && !said.contains("no rundown"), "{said}");

    // Merging that leaves the parts behind must not count their samples twice.
    add(
        "Run.etl",
        &add_rundown(add_sample(&mut Log { is_relogged: true, ..Log::new() }.with_process())).bytes(),
    );
    fs::remove_file(folder.path().join("Run.user.etl")).unwrap();
    assert_eq!(only_sample(&read()).1, NAMED);
}

#[test]
fn a_diagsession_is_one_capture_whatever_its_logs_are_called() {
    let [main, kernel, rundown] = parts();
    let logs =
        [("8D3F/sc.user_aux.etl", &main[..]), ("11AB/sc.kernel.etl", &kernel), ("C0DE/x.etl", &rundown)];
    let session = [&logs[..], &[("metadata.xml", &b"<Package/>"[..])]].concat();
    assert_eq!(only_sample(&read_zip(zip_of(&session))), (500_000, NAMED.to_owned()));

    let error = Capture::unzip(&mut zip_of(&logs)).err().unwrap().to_string();
    assert!(error.starts_with("it holds several captures"), "{error}");
}

#[test]
fn visual_studios_four_logs_give_one_capture() {
    let trace = read_zip(require!(zipped(SPLIT)));
    let compiled: Vec<_> =
        trace.markers.iter().filter(|marker| matches!(marker.kind, MarkerKind::Jit { .. })).collect();
    assert_eq!(compiled.len(), 5409);
    // Compilations are in one log, and the processes in another.
    assert!(compiled.iter().all(|marker| trace.processes[marker.process.unwrap()].name != "Unknown"));
}

#[test]
fn ngen_pdbs_are_found_in_wprs_folder() {
    let (mut zip, folder) = (require!(zipped(X86)), tempfile::tempdir().unwrap());
    let path = folder.path().join("Run.etl");
    fs::write(&path, require!(log_in(X86))).unwrap();
    let has_names = || has_ngen_names(&shown(&read(open_file(&path)), &ViewKind::Cpu));
    assert!(!has_names());

    let store = folder.path().join("Run.etl.NGENPDB/mscorlib.ni.pdb/51E2934144BA15628BA5A31BE2DAE7DC1");
    fs::create_dir_all(&store).unwrap();
    fs::write(
        store.join("mscorlib.ni.pdb"),
        zip.bytes(zip.find(|path| path.ends_with("/mscorlib.ni.pdb")).unwrap()).unwrap(),
    )
    .unwrap();
    assert!(has_names());
}
