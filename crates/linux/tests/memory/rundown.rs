//! What is read from memory equals what the runtime's own events say.

use std::collections::HashMap;
use std::process::Command;

use perfbridge_clr::memory::Code;
use perfbridge_clr::{ClrEvent, nettrace};
use perfbridge_linux::clock::Clock;
use perfbridge_testkit::dotnet::{self, App, versions, with_event_pipe};
use perfbridge_testkit::require;
use perfbridge_trace::{IlMapEntry, Module, Tier};

use crate::support::{Waiting, all_methods, full_name};

/// A body, as the events describe it.
#[derive(Default)]
struct Reported {
    loaded_at: u64,
    size: u64,
    module: u64,
    function: String,
    token: Option<u32>,
    tier: Option<Tier>,
    il_map: Vec<IlMapEntry>,
}

/// Only the bodies that are in the rundown, with the time and the tier of their load.
fn parse(stream: &[u8]) -> (HashMap<u64, Reported>, HashMap<u64, Module>) {
    let (mut loads, mut methods, mut modules, mut il_map) =
        (HashMap::new(), HashMap::new(), HashMap::new(), Vec::new());
    let each = |event: &perfbridge_clr::Event<'_>| match event.clr() {
        Some(ClrEvent::MethodLoad(method)) => _ = loads.insert(method.start, (event.time, method.tier())),
        Some(ClrEvent::IlMapRundown(map)) => il_map.extend(map.entries()),
        Some(ClrEvent::ModuleRundown(assembly)) => _ = modules.insert(assembly.id, assembly.to_module()),
        Some(ClrEvent::MethodRundown(method)) => {
            let il_map = std::mem::take(&mut il_map);
            if method.is_jitted() {
                let (size, module, function) = (method.size.into(), method.module, method.name.to_string());
                let reported =
                    Reported { size, module, function, token: method.token(), il_map, ..Reported::default() };
                methods.insert(method.start, reported);
            }
        }
        _ => {}
    };
    nettrace::Parser::default().feed(stream, each).unwrap();
    for (start, method) in &mut methods {
        (method.loaded_at, method.tier) = loads.get(start).copied().unwrap_or_default();
    }
    (methods, modules)
}

/// Returns the names that were compared.
fn compare(case: &str, command: &mut Command) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let events = folder.path().join("run.nettrace");
    let mut waiting = Waiting::start(
        with_event_pipe(command, "Microsoft-Windows-DotNETRuntime:10:5", &events).arg("--wait"),
    );
    let (read_at, mut runtime) = (Clock::new().now(), waiting.attach());
    let found = all_methods(&mut runtime);
    for (body, _) in found.values().flatten() {
        for address in [body.range.start, body.range.start.midpoint(body.range.end), body.range.end - 1] {
            assert_eq!(runtime.snapshot().code_at(address), Ok(Code::Method(body.clone())), "{case}");
        }
    }
    assert!(waiting.app.finish().success());

    let (reported, modules) = parse(&std::fs::read(events).unwrap());
    let (mut names, mut faults, mut tiers, mut maps) = (Vec::new(), Vec::new(), 0, 0);
    for (start, theirs) in reported.iter().filter(|(_, method)| method.loaded_at < read_at) {
        let module = &modules[&theirs.module];
        let name = format!("{}!{}", module.name, theirs.function);
        let Some(Ok((body, ours))) = found.get(start) else {
            faults.push(format!("{name}: {:?}", found.get(start).and_then(|found| found.as_ref().err())));
            continue;
        };
        let facts = (full_name(ours), body.range.end - start, ours.method.token, ours.tier.or(theirs.tier));
        if facts != (name.clone(), theirs.size, theirs.token, theirs.tier) {
            faults.push(format!("{name}, {} bytes at {:?}: {facts:?}", theirs.size, theirs.tier));
        }
        if module.identity.il_pdb.is_some()
            && module.identity.il_pdb != ours.method.assembly.module.identity.il_pdb
        {
            faults.push(format!("{name}: {:?}", ours.method.assembly.module));
        }
        // The events leave out the entries of calls, and merge those of one statement.
        if let Some(entry) = theirs.il_map.iter().find(|entry| !ours.il_map.contains(entry)) {
            faults.push(format!("{name}: {entry:?} is not in {:?}", ours.il_map));
        }
        tiers += usize::from(ours.tier.is_some());
        maps += usize::from(!theirs.il_map.is_empty());
        names.push(name);
    }
    assert!(
        faults.is_empty(),
        "{case}: {} of {} differ:\n{}",
        faults.len(),
        reported.len(),
        faults[..faults.len().min(20)].join("\n")
    );
    println!("{case}: {} names, {tiers} tiers and {maps} IL maps are the same", names.len());
    assert!(tiers > 0 && maps * 2 > names.len(), "{case}");
    names
}

#[track_caller]
fn expect_kinds(names: &[String], kinds: &[&str]) {
    for kind in kinds {
        assert!(names.iter().any(|name| name.contains(kind)), "no name holds {kind}");
    }
}

const GENERATED: [&str; 5] = [
    "Names!dynamicClass.Größe(",
    "Anonymously Hosted DynamicMethods Assembly!dynamicClass.lambda_method",
    "dynamicClass.IL_STUB_PInvoke(",
    "Emitted!Emit.Second.Method3(class System.Uri)",
    "Collected!Emit.First[System.Int32].Method4(class System.Uri)",
];

#[test]
fn every_method_is_named_as_in_the_rundown() {
    for major in versions().into_iter().filter(|&major| major >= 6) {
        let mut command = require!(App::build("Names", major)).command([""; 0]);
        command.env("COMPlus_ReadyToRun", "0").env("COMPlus_TC_QuickJitForLoops", "1");
        let names = compare(&format!(".NET {major}"), command.env("COMPlus_TC_OnStackReplacement", "1"));
        assert!(names.len() > 3000, "{}", names.len());
        expect_kinds(&names, &GENERATED);
        expect_kinds(
            &names,
            &["System.Private.CoreLib!System.Collections.Generic.List`1[Generated+Item].IndexOf(!0)"],
        );
        let copies = names.iter().filter(|name| *name == "Names!Generated.PlugIn()");
        assert_eq!(copies.count(), 2, "one from a byte array, and one that can be unloaded");
    }
}

#[test]
fn so_is_every_method_of_a_single_file_app() {
    for program in [require!(dotnet::bundle("Names")), require!(dotnet::compressed_bundle("Names"))] {
        let mut command = Command::new(&program);
        expect_kinds(
            &compare(&program.display().to_string(), command.env("DOTNET_RichDebugInfo", "1")),
            &GENERATED,
        );
    }
}
