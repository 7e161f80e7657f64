//! A stream written from another's events holds the same events.

use perfbridge_clr::nettrace::{Parser, Writer};
use perfbridge_clr::{Event, Topic};
use perfbridge_testkit::require;

use crate::recording::{Recording, providers};

#[test]
fn the_later_half_of_a_stream_stands_alone() {
    let providers =
        providers(&[Topic::Alloc, Topic::Exceptions, Topic::Requests]) + ",Busy-Orders:ffffffffffffffff:5";
    let recording = require!(Recording::of("Busy", 10, &["events,exceptions,alloc,events"], &providers));
    let spell = |event: &Event<'_>| {
        (event.time, event.thread, event.activity, event.stack.to_vec(), event.to_string())
    };
    let mut expected = Vec::new();
    let header = recording.replay(|event| expected.push(spell(event))).header().unwrap().clone();
    let middle = expected.iter().rfind(|(.., text)| text.contains("no apples")).unwrap().0;
    expected.retain(|&(time, ..)| time >= middle);

    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    writer.add_lost(7);
    let fed = Parser::default().feed_wrapped(&recording.stream, |event, wrapping| {
        if event.time >= middle {
            writer.add(event, wrapping).unwrap();
        }
    });
    fed.unwrap();

    let mut found = Vec::new();
    let parser = Parser::read_all(&writer.finish().unwrap(), |event| found.push(spell(event))).unwrap();
    assert!(found.iter().any(|(.., stack, text)| text.contains("Zoë") && !stack.is_empty()));
    assert!(found == expected);
    assert_eq!((parser.header(), parser.lost_events(), parser.is_finished()), (Some(&header), 7, true));
}
