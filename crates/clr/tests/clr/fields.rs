//! Any event's fields.

use perfbridge_clr::Provider;
use perfbridge_testkit::require;

use crate::recording::Recording;

#[test]
fn an_event_source_shows_what_it_wrote() {
    let providers = "Busy-Orders:ffffffffffffffff:5,Busy-Scales:ffffffffffffffff:5";
    for major in [8, 10] {
        let recording = require!(Recording::of("Busy", major, &["events"], providers));
        let mut lines = Vec::new();
        recording.replay(|event| {
            lines.extend(event.to_string().strip_prefix("Busy-").map(|line| line[7..].to_owned()))
        });
        assert_eq!(
            lines[1..],
            [
                r#"Placed number=2 customer="Zoë \"Z\"\n\u{1b}[2J" price=19 express=true"#,
                r#"Placed number=3 customer="Zoë \"Z\"\n\u{1b}[2J" price=28.5 express=false"#,
                "Shipped parcel=00112233-4455-6677-8899-aabbccddeeff at=2024-02-29T12:30:15.000Z grams=-5 floor=200 \
                 share=0.1 day=5",
                // The runtime describes no event that has a `byte[]`.
                "Scanned data=03000000010203",
                r#"Packed Fragile=true Box={Width=3 Label="up"}"#,
                r#"Weighed grams=[10,20] tared=true scale="left""#,
            ],
        );
    }
}

#[test]
fn the_runtimes_layouts_account_for_every_byte() {
    for major in [8, 10] {
        let everything = "Microsoft-Windows-DotNETRuntime:100003c019:5";
        let recording = require!(Recording::of("Busy", major, &["gc,exceptions,contention"], everything));
        let mut partial = std::collections::BTreeSet::new();
        recording.replay(|event| {
            let is_runtime = matches!(event.metadata.provider, Provider::Runtime | Provider::Rundown);
            if is_runtime && !event.metadata.name.is_empty() && event.fields().get("data").is_some() {
                partial.insert(event.metadata.name.clone());
            }
        });
        assert_eq!(Vec::from_iter(partial), ["GCPerHeapHistory"]);
    }
}
