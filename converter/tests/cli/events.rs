//! `converter events` and `converter extract`, on what a real runtime writes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use perfbridge_testkit::dotnet::{App, with_event_pipe};
use perfbridge_testkit::{Missing, require};
use perfbridge_trace::Trace;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::run::converter;

/// One run of `tests/apps/Busy`.
pub(crate) struct Recording {
    pub(crate) folder: TempDir,
    pub(crate) stream: PathBuf,
    /// What the app measured itself.
    pub(crate) answers: Value,
}

impl Recording {
    pub(crate) fn of(workloads: &str, providers: &str) -> Result<Self, Missing> {
        let folder = tempfile::tempdir().unwrap();
        let stream = folder.path().join("busy.nettrace");
        let run = with_event_pipe(&mut App::build("Busy", 10)?.command([workloads]), providers, &stream)
            .output()
            .unwrap();
        assert!(run.status.success(), "{run:?}");
        let answers =
            serde_json::from_str(String::from_utf8(run.stdout).unwrap().lines().last().unwrap()).unwrap();
        Ok(Self { folder, stream, answers })
    }

    /// An archive that embeds the stream, after `edit`.
    pub(crate) fn archive(&self, name: &str, edit: impl FnOnce(&mut Trace)) -> PathBuf {
        let mut trace = perfbridge_clr::read_nettrace(File::open(&self.stream).unwrap()).unwrap();
        edit(&mut trace);
        write_archive(self.folder.path(), name, &trace)
    }
}

pub(crate) fn write_archive(folder: &Path, name: &str, trace: &Trace) -> PathBuf {
    let path = folder.join(format!("{name}.trace.zip"));
    perfbridge_archive::write(File::create(&path).unwrap(), name, trace).unwrap();
    path
}

fn orders() -> Result<Recording, Missing> {
    Recording::of(
        "events,exceptions",
        "Busy-Orders:ffffffffffffffff:5,Microsoft-Windows-DotNETRuntime:8000:2",
    )
}

#[test]
fn an_event_sources_events_are_listed_with_their_fields() {
    let recording = require!(orders());
    for input in [recording.stream.clone(), recording.archive("busy", |_| {})] {
        let listed = converter!["events", input, "--match", "busy-orders/placed", "--json"].json();
        let fields = json!({"number": 2, "customer": "Zoë \"Z\"\n\u{1b}[2J", "price": 19.0, "express": true});
        assert_eq!(
            (listed["events"].as_array().unwrap().len(), &listed["events"][1]["fields"]),
            (3, &fields)
        );

        let text =
            converter!["events", input, "--match", "Placed", "--where", "express=true"].success().stdout;
        assert!(
            text.lines().count() == 2
                && text.contains("Busy-Orders/Placed number=2 ")
                && !text.contains('\u{1b}'),
            "{text}"
        );

        let all = converter!["events", input, "--match", "Busy-|ExceptionThrown", "--json"].json();
        let times: Vec<_> = all["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| event["time_ms"].as_f64().unwrap())
            .collect();
        assert!(times.is_sorted() && times[0] > 0.0);
        let from = times[times.len() - 10].to_string();
        let late =
            converter!["events", input, "--match", "ExceptionThrown", "--from", from, "--summary", "--json"]
                .json();
        assert_eq!(late["total"], 10);
    }
}

#[test]
fn a_containers_events_have_the_ids_that_its_stacks_have() {
    let recording = require!(orders());
    let archive = recording.archive("container", |trace| {
        let (process, thread) = (&mut trace.processes.rows_mut()[0], &mut trace.threads.rows_mut()[0]);
        (process.inner_pid, process.pid, thread.inner_tid, thread.tid) =
            (process.pid, Some(9000), thread.tid, Some(9001));
    });
    let listed = converter!["events", archive, "--match", "Shipped", "--process", "9000", "--json"].json();
    assert_eq!((&listed["events"][0]["pid"], &listed["events"][0]["tid"]), (&json!(9000), &json!(9001)));

    let none = converter!["events", archive, "--match", "NoSuchEvent", "--json"];
    assert!(none.stderr.contains("--summary"), "{}", none.stderr);
    assert_eq!(none.json(), json!({"events": []}));
    assert!(converter!["events", archive, "--match", "{"].failure(2).contains("never closed"));
}

#[test]
fn streams_are_extracted_unchanged_and_only_into_the_folder() {
    let recording = require!(orders());
    let archive = recording.archive("hostile", |trace| {
        let stream = trace.attachments.remove(0);
        for name in ["../../run.bat", "app.nettrace", "APP.nettrace", ".."] {
            trace.attachments.push(perfbridge_trace::Attachment { name: name.into(), ..stream.clone() });
        }
    });
    let folder = recording.folder.path().join("new/folder");
    let printed = converter!["extract", archive, "-o", folder].success().stdout;
    assert_eq!((printed.lines().count(), fs::read_dir(&folder).unwrap().count()), (4, 4));
    for path in printed.lines().map(Path::new) {
        assert!(path.parent() == Some(&folder) && path.extension().unwrap() == "nettrace", "{printed}");
        assert!(fs::read(path).unwrap() == fs::read(&recording.stream).unwrap());
    }

    let bare = recording.archive("bare", |trace| trace.attachments.clear());
    let unused = recording.folder.path().join("unused");
    assert!(
        converter!["extract", bare, "-o", unused].failure(1).contains("--runtime-events") && !unused.exists()
    );
    assert!(converter!["events", bare].failure(1).contains("holds no events"));
}
