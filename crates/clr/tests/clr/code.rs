//! Naming addresses.

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::{ClrEvent, ManagedCode, Provider};
use perfbridge_testkit::require;
use perfbridge_trace::{Capture, Frame, Trace};

use crate::recording::Recording;

const CODE_AND_SAMPLES: &str =
    "Microsoft-Windows-DotNETRuntime:20018:5,Microsoft-DotNETCore-SampleProfiler:0:5";

/// Every thread sample, named from the events of `providers`.
fn named_samples(recording: &Recording, providers: &[Provider]) -> (Trace, Vec<Vec<String>>) {
    let mut samples = Vec::new();
    recording.replay(|event| {
        if event.metadata.provider == Provider::SampleProfiler {
            samples.push((event.time, event.stack.iter().map(|address| address - 1).collect::<Vec<_>>()));
        }
    });
    let mut addresses: Vec<_> = samples.iter().flat_map(|(_, stack)| stack.clone()).collect();
    addresses.sort_unstable();
    let mut code = ManagedCode::only_at(addresses);
    for provider in providers {
        recording.replay(|event| {
            if let Some(clr) = event.clr().filter(|_| event.metadata.provider == *provider) {
                code.observe(event.time, event.thread, &clr);
            }
        });
    }

    let mut trace = Trace::new(Capture::default());
    let mut name = |address, time| match code.frame(&mut trace, address, time) {
        Some(frame) => trace.namings(frame).next().unwrap().to_string(),
        None => "?".to_owned(),
    };
    let stacks =
        samples.iter().map(|(time, stack)| stack.iter().map(|&at| name(at, *time)).collect()).collect();
    (trace, stacks)
}

#[test]
fn reused_addresses_get_the_name_of_their_time() {
    for major in [8, 10] {
        let recording = require!(Recording::of("Shop", major, &["reuse", "1"], CODE_AND_SAMPLES));
        let mut starts = Vec::new();
        recording.replay(|event| {
            if let Some(ClrEvent::MethodUnload(method)) = event.clr() {
                starts.push(method.start);
            }
        });
        starts.sort_unstable();
        assert!(starts.windows(2).any(|pair| pair[0] == pair[1]), "no address was reused");

        let (_, stacks) = named_samples(&recording, &[Provider::Rundown, Provider::Runtime]);
        for color in ["Red", "Blue"] {
            let callers: Vec<_> = (stacks.iter())
                .filter(|stack| stack[0].starts_with(&format!("Shop!dynamicClass.{color}")))
                .map(|stack| &stack[1])
                .collect();
            assert!(!callers.is_empty(), "{color} on {major}: {stacks:?}");
            assert!(callers.iter().all(|name| **name == format!("Shop!Shop.Generated.Call{color}()")));
        }
        // Start-up has frames that no event describes, and its share of the samples depends on the machine.
        let working =
            || stacks.iter().filter(|stack| stack.iter().any(|name| name.contains("Program.Repeat")));
        let unnamed: Vec<_> = working().filter(|stack| stack.iter().any(|name| name == "?")).collect();
        assert!(unnamed.len() * 100 <= working().count(), "of {}: {unnamed:?}", working().count());
    }
}

#[test]
fn live_events_and_the_rundown_describe_a_method_alike() {
    for major in [8, 10] {
        let recording = require!(Recording::of("Shop", major, &["shares", "0.3"], CODE_AND_SAMPLES));
        let main = |provider| {
            let (trace, _) = named_samples(&recording, &[provider]);
            let is_main = |id| &*trace.texts[id] == "Shop.Program.Main(class System.String[])";
            let code = trace.code.rows().iter().find(|code| is_main(code.function)).unwrap();
            assert!(trace.frames.rows().iter().all(|frame| matches!(frame, Frame::Jit { .. })));
            assert_eq!(trace.modules.rows().iter().filter(|module| module.name == "Shop").count(), 1);
            (trace.modules[code.module.unwrap()].clone(), code.token, code.tier, code.il_map.clone())
        };
        let live = main(Provider::Runtime);
        assert_eq!(live, main(Provider::Rundown));

        let (module, token, tier, il_map) = live;
        let pdb = module.identity.il_pdb.unwrap();
        let pdb_file = std::fs::read(module.path.replace(".dll", ".pdb")).unwrap();
        assert!(pdb_file.windows(16).any(|window| window == pdb.guid.0));
        assert!(token.is_some() && tier.is_some());
        assert!(il_map.len() > 5 && il_map.is_sorted_by_key(|entry| entry.native));
    }
}

#[test]
fn a_stream_reads_the_same_in_any_pieces() {
    let recording = require!(Recording::of("Shop", 10, &["shares", "0"], CODE_AND_SAMPLES));
    let mut whole = Vec::new();
    let parser = recording.replay(|event| whole.push((event.time, event.payload.len(), event.stack.len())));
    assert_eq!((parser.lost_events(), parser.header().unwrap().pointer_size), (0, 8));
    assert!(recording.output.starts_with("ready"));

    for size in [1, 7, 4096] {
        let (mut parser, mut events) = (Parser::default(), Vec::new());
        for piece in recording.stream.chunks(size) {
            parser
                .feed(piece, |event| events.push((event.time, event.payload.len(), event.stack.len())))
                .unwrap();
        }
        assert!(parser.is_finished() && events == whole);
    }
}
