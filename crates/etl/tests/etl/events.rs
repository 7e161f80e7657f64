//! Any event's name and fields.

use perfbridge_etl::Capture;
use perfbridge_testkit::{fixture, require};

use crate::log::*;
use crate::shown::*;

/// The first event of each of these names.
fn first_of<const N: usize>(mut capture: Capture<'_>, names: [&str; N]) -> [String; N] {
    let mut lines = names.map(|_| String::new());
    each_event(&mut capture, |event| {
        if let Some(index) = names
            .iter()
            .position(|name| *name == event.metadata.name)
            .filter(|&index| lines[index].is_empty())
        {
            lines[index] = event.to_string();
        }
    });
    lines
}

#[test]
fn a_self_describing_event_has_its_fields() {
    let capture = open_file(&require!(fixture("etl/SelfDescribingSingleEvent.etl")));
    assert_eq!(first_of(capture, ["TestEvent"]), [r#"MySource/TestEvent a={b="Hello" c="World!"}"#]);
}

#[test]
fn an_event_sources_manifest_gives_names_and_fields() {
    let mut zip = require!(zipped("msbuild.etl.zip"));
    let mut undecoded = 0;
    let mut capture = Capture::unzip(&mut zip).unwrap();
    each_event(&mut capture, |event| {
        let is_msbuilds =
            event.metadata.provider.name() == "Microsoft-Build" && event.metadata.name != "ManifestData";
        undecoded += usize::from(
            is_msbuilds && (event.metadata.name.is_empty() || event.fields().get("data").is_some()),
        );
    });
    assert_eq!(undecoded, 0);
    let [target] = first_of(capture, ["TargetStart"]);
    assert!(target.starts_with("Microsoft-Build/TargetStart targetName=\""), "{target}");
}

#[test]
fn windows_own_events_have_their_fields() {
    let mut zip = require!(zipped(X64));
    let [process, file] = first_of(Capture::unzip(&mut zip).unwrap(), ["Process/Start", "Create"]);
    assert!(
        process.contains(" ProcessID=3676 ") && process.contains(r#"ImageFileName="Test.x64.exe""#),
        "{process}"
    );
    assert!(process.contains(" UserSID=S-1-5-21-"), "{process}");
    assert!(file.starts_with("Microsoft-Windows-Kernel-File/Create ") && file.ends_with('"'), "{file}");
    assert!(file.contains(r#" FileName="\Device\HarddiskVolume"#), "{file}");
}

#[test]
fn event_counters_become_counters() {
    let sized = |body: &[u8]| bytes![2 + body.len() as u16, body.to_vec()];
    let schema = sized(b"\0EventCounters\0Payload\0\x98\x03Name\0\x01Mean\0\x0cDisplayUnits\0\x01");
    let mut log = Log::new().with_process();
    for (time, mean) in [(1_000_000, 2.5), (2_000_000, 4.0)] {
        let extensions = [(12, sized(b"System.Runtime\0")), (11, schema.clone())];
        let provider = "49592c0f-5a05-516d-aa4b-a64e02026c89";
        log.at(time).modern((provider, 9, 0), TID, &extensions, bytes!["cpu-usage", mean, "%"]);
    }
    let counter = read(open(&log.bytes())).counters.remove(0);
    assert_eq!((counter.name.as_str(), counter.unit.as_str()), ("System.Runtime/cpu-usage", "%"));
    assert_eq!(counter.points, [(1_000_000_000, 2.5), (2_000_000_000, 4.0)]);
}

#[test]
fn a_manifest_gives_no_event_more_fields_than_the_limit() {
    let fields = r#"<data name="a" inType="win:UInt8"/>"#.repeat(300);
    let xml = format!(
        r#"<provider name="P"><event value="1" symbol="E" template="T"/><template tid="T">{fields}</template></provider>"#
    );
    let (provider, mut log) = ("49592c0f-5a05-516d-aa4b-a64e02026c89", Log::new());
    log.at(1).modern((provider, 0xfffe, 0), TID, &[], bytes![0u32, 1u16, 0u16, xml.into_bytes()]);
    log.at(2).modern((provider, 1, 0), TID, &[], vec![7; 258]);
    assert_eq!(first_of(open(&log.bytes()), ["E"]), [format!("P/E {}data=0707", "a=7 ".repeat(256))]);
}
