//! Version 6 of the format, which no runtime writes yet.

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::read_nettrace;
use perfbridge_trace::ViewKind;

use crate::recording::stacks;
use crate::stream_6::{START, Stream, fields, machine_wide, varints};

#[test]
fn the_new_types_of_field_are_decoded() {
    let mut stream = Stream::new();
    let pair = [&[1][..], &fields(&[("on", &[26]), ("count", &[21])])].concat();
    let layout: [(&str, &[u8]); 6] = [
        ("delta", &[20]),
        ("pair", &pair),
        ("code", &[22, 23, 3, 0]),
        ("sizes", &[19, 8]),
        ("near", &[24, 6]),
        ("far", &[25, 23]),
    ];
    stream.describe(1, ("Shop", 7, "Packed"), &layout);
    let payload =
        [&[5, 1, 0xac, 2][..], b"EUR", &[2, 0, 10, 0, 20, 0], &[4, 0, 2, 0], &[4, 0, 3, 0], &[8, 9]].concat();
    stream.event(1, 1, &[], payload.clone());
    stream.event(1, 2, &[], payload);
    // The thread has tried to write five events, and two arrived.
    stream.block(7, varints(&[1, 5]));

    let mut seen = Vec::new();
    let parser = Parser::read_all(&stream.finish(), |event| {
        let line = event.to_string();
        assert!(line.starts_with(r#"Shop/Packed delta=-3 pair={on=true count=300} code="EUR" sizes=[10,20] near=[8,9] far="EUR""#), "{line}");
        seen.push((event.time - START, event.process, event.thread));
    });
    assert_eq!(seen, [(1000, Some(42), 43), (2000, Some(70), 71)]);
    assert_eq!(parser.map(|parser| (parser.is_finished(), parser.lost_events())), Ok((true, 3)));
}

#[test]
fn a_machine_wide_recording_has_cpu_and_thread_time() {
    let trace = read_nettrace(&machine_wide()[..]).unwrap();
    trace.validate().unwrap();
    let shown = |view| {
        Vec::from_iter(
            stacks(&trace, view).iter().map(|(weight, frames)| format!("{weight} {}", frames.join(" "))),
        )
    };
    let total = "Shop!Shop.Orders.Total(int32) libc.so.6!start_thread";
    assert_eq!(shown(&ViewKind::Cpu), [format!("2000000 {total}"), "2000000 nginx!? ?!?".into()]);
    let thread_time = shown(&ViewKind::ThreadTime);
    assert_eq!(
        [&thread_time[0], &thread_time[2]],
        [&format!("2000000 CPU_TIME {total}"), &format!("7000000 BLOCKED_TIME libc.so.6!? {total}")]
    );
    let processes =
        trace.processes.rows().iter().map(|process| (process.name.as_str(), process.pid, process.inner_pid));
    assert_eq!(Vec::from_iter(processes), [("dotnet", Some(42), Some(1)), ("nginx", Some(70), None)]);
    assert!(trace.captures.rows()[0].notes.is_empty());
}

#[test]
fn it_may_be_cut_off_anywhere_after_its_header() {
    let stream = machine_wide();
    for end in 120..stream.len() {
        let trace = read_nettrace(&stream[..end]).unwrap();
        trace.validate().unwrap();
        assert!(trace.captures.rows()[0].notes[0].contains("cut off"));
    }
}

#[test]
fn a_later_version_is_refused_by_its_number() {
    let error = read_nettrace(&b"Nettrace\0\0\0\0\x07\0\0\0\0\0\0\0"[..]).unwrap_err();
    assert!(error.to_string().contains("version 7"), "{error}");
}
