//! `converter stats` and the views of runtime events, against what the app counted itself.

use perfbridge_testkit::require;
use perfbridge_trace::{Capture, Counter, Process, Trace};
use serde_json::{Value, json};

use crate::events::{Recording, write_archive};
use crate::run::converter;

const EVERYTHING: &str = "Microsoft-Windows-DotNETRuntime:c019:5";

fn row<'a>(rows: &'a Value, key: &str, part: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row[key].as_str().unwrap().contains(part));
    found.unwrap_or_else(|| panic!("no {part} in {rows}"))
}

#[test]
fn counts_are_the_runtimes_own() {
    let recording = require!(Recording::of("gc,exceptions", EVERYTHING));
    let answers = &recording.answers;
    // The last has its events only in its stream, as when they were asked for by provider.
    let inputs = [
        recording.stream.clone(),
        recording.archive("whole", |_| {}),
        recording.archive("raw", |trace| trace.markers.clear()),
    ];
    for input in inputs {
        let stats = |kind: &str| converter!["stats", kind, input, "--json"].json()["processes"][0].take();
        let gc = stats("gc");
        let is_the_workloads = |row: &&Value| row["number"].as_u64() >= answers["first-gc"].as_u64();
        let collections: Vec<_> =
            gc["collections"].as_array().unwrap().iter().filter(is_the_workloads).collect();
        for generation in 0..3 {
            let count =
                collections.iter().filter(|row| row["generation"].as_u64().unwrap() >= generation).count();
            assert_eq!(count, answers[format!("gen{generation}")]);
        }
        assert_eq!(collections.last().unwrap()["after_bytes"], answers["heap-bytes"]);
        assert!(
            collections
                .iter()
                .any(|row| row["kind"] == "background" && row["number"] == answers["background-gc"])
        );
        let (paused, observed) =
            (gc["pause_ms"]["total"].as_f64().unwrap(), gc["duration_ms"].as_f64().unwrap());
        assert!((gc["paused_percent"].as_f64().unwrap() - 100.0 * paused / observed).abs() < 1e-9);

        let exceptions = stats("exceptions");
        for message in ["no apples", "no Äpfel", "bad order"] {
            assert_eq!(row(&exceptions["messages"], "message", message)["count"], answers[message]);
        }
        assert_eq!((&exceptions["count"], &exceptions["types"][0]["count"]), (&json!(150), &json!(120)));

        let jit = stats("jit");
        let reserve = row(&jit["methods"], "name", "Busy!Busy.Faults.Reserve(class System.String)");
        assert!(reserve["tier"] == "QuickJitted" && reserve["jit_ms"].as_f64() > Some(0.0), "{reserve}");
        let by_tier = jit["tiers"].as_array().unwrap().iter().map(|tier| tier["count"].as_u64().unwrap());
        assert_eq!(by_tier.sum::<u64>(), jit["count"]);
    }

    let text = converter!["stats", "exceptions", recording.stream, "--match", "InvalidOp"].success().stdout;
    assert!(
        text.contains("30 exceptions") && text.contains("bad order") && !text.contains("apples"),
        "{text}"
    );
    let text = converter!["stats", "gc", recording.stream, "--top", "2"].success().stdout;
    assert!(text.contains("Induced") && text.contains("These are the 2 longest pauses"), "{text}");
    let early = converter!["stats", "gc", recording.stream, "--to", "0.001", "--json"];
    assert!(early.stderr.contains("no garbage collections"), "{}", early.stderr);
    assert_eq!(early.json()["processes"], json!([]));
}

#[test]
fn the_views_charge_the_right_types_and_methods() {
    let recording = require!(Recording::of("alloc,exceptions,contention", EVERYTHING));
    let archive = recording.archive("busy", |_| {});
    let view = |view: &str| converter!["report", archive, "--view", view, "--json"].json()["rows"].take();
    let is_near = |found: &Value, expected: f64| (found.as_f64().unwrap() / expected - 1.0).abs() < 0.1;
    let answer = |name: &str| recording.answers[name].as_f64().unwrap();

    let alloc = view("alloc");
    for (method, kind) in [
        ("MakeInvoices", "Busy.Invoice"),
        ("MakeBuffers", "System.Byte[]"),
        ("MakeLargeTables", "System.Double[]"),
    ] {
        assert!(is_near(&row(&alloc, "name", method)["inclusive"], answer(method)), "{method}");
        assert!(is_near(&row(&alloc, "name", kind)["exclusive"], answer(method)), "{kind}");
    }
    assert_eq!(row(&view("exceptions"), "name", "Faults.Reserve(")["inclusive"], 120.0);
    let waited = row(&view("contention"), "name", "WaitForTill")["inclusive"].as_f64().unwrap();
    // The app's own clock also runs while it spins, and while a loaded machine keeps it off the CPU.
    assert!((0.5..=1.0).contains(&(waited * 1e6 / answer("waited-ns"))), "{waited}");
}

#[test]
fn counters_are_shown_over_time_with_memory_by_kind() {
    const SECOND: u64 = 1_000_000_000;
    let mut trace = Trace::new(Capture { duration: 100 * SECOND, ..Capture::default() });
    let process = trace.processes.push(Process::new(Trace::only_capture(), Some(7), "shop"));
    let mut add = |name: &str, unit: &str, points| {
        trace.counters.push(Counter { process, name: name.into(), unit: unit.into(), points })
    };
    add(
        "cpu",
        "%",
        (1..=100).map(|second| (second * SECOND, if second == 42 { 95.5 } else { 2.0 })).collect(),
    );
    add(
        "resident-memory",
        "bytes",
        (1..=100).map(|second| (second * SECOND + 900, second as f64 * 1e6)).collect(),
    );
    add("memory/heap", "bytes", vec![(0, 10e6), (100 * SECOND, 70e6)]);
    add("memory/jit", "bytes", vec![(100 * SECOND, 5e6)]);
    let folder = tempfile::tempdir().unwrap();
    let archive = write_archive(folder.path(), "shop", &trace);

    let found = converter!["stats", "counters", archive, "--json"].json()["processes"][0].take();
    let memory = json!([{"kind": "heap", "start_bytes": 10e6, "end_bytes": 70e6}, {"kind": "jit", "start_bytes": 0.0, "end_bytes": 5e6}]);
    assert_eq!((&found["memory"], &found["counters"][0]["points"][41]), (&memory, &json!([42_000.0, 95.5])));
    assert_eq!(found["counters"][1]["mean"], 50.5e6);

    let text = converter!["stats", "counters", archive, "--top", "10"].success().stdout;
    let has_row = |cells: &[&str]| text.lines().any(|line| line.split_whitespace().eq(cells.iter().copied()));
    assert!(has_row(&["41,000", "95.5", "50.0"]) && has_row(&["10.00", "70.00", "+60.00", "heap"]), "{text}");
    assert!(text.contains("highest of 10 readings"), "{text}");
}
