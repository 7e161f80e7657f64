//! Incidents in a live stream.

use perfbridge_clr::{Incident, Topic, Watcher};
use perfbridge_testkit::require;

use crate::recording::{Recording, providers};

fn incidents(recording: &Recording) -> Vec<Incident> {
    let (mut watcher, mut incidents) = (Watcher::default(), Vec::new());
    recording.replay(|event| incidents.extend(watcher.observe(event)));
    assert_eq!(watcher.oldest_open_request(), None);
    incidents
}

#[test]
fn overlapping_requests_each_get_their_own_time() {
    let recording = require!(Recording::of("Web", 10, &["900", "1", "300"], &providers(&[Topic::Requests])));
    let mut requests: Vec<_> = (incidents(&recording).into_iter())
        .map(|incident| match incident {
            Incident::Request { target, span } => (target, (span.end - span.start) / 1_000_000),
            other => panic!("{other:?}"),
        })
        .collect();
    requests.sort();
    let [(quick, _), (medium, 290..), (slow, 890..)] = &requests[..] else { panic!("{requests:?}") };
    assert_eq!([quick, medium, slow], ["GET /wait/1", "GET /wait/300", "GET /wait/900"]);
}

#[test]
fn the_samplers_pauses_are_no_gc_pauses() {
    let topics = providers(&[Topic::Gc, Topic::Exceptions, Topic::ThreadSamples]);
    let recording = require!(Recording::of("Busy", 10, &["gc,exceptions,contention"], &topics));
    let incidents = incidents(&recording);
    let pauses = incidents.iter().filter(|incident| matches!(incident, Incident::GcPause(_))).count() as u64;
    // A background collection pauses twice, and may share its first pause with another collection.
    assert!(pauses.abs_diff(recording.answer("gen0")) <= 3, "{pauses}: {}", recording.output);
    let fault = Incident::Exception {
        type_name: "System.InvalidOperationException".into(),
        message: "bad order".into(),
    };
    assert_eq!(incidents.iter().filter(|incident| **incident == fault).count(), 30);
}
