//! Perf maps and jitdumps.

use perfbridge_symbolizer::jit::{Entry, MappedCode, MappedModules, parse_name, read_jitdump, read_perf_map};
use perfbridge_testkit::require;
use perfbridge_trace::{ModuleKind, Trace};

use crate::runtime::{Run, versions};
use crate::support::shown_frame;

fn entries(map: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    read_perf_map(map, |entry| entries.push(entry)).unwrap();
    entries
}

fn names(entries: Vec<Entry>, queries: &[(u64, u64)]) -> Vec<Option<String>> {
    let (mut code, mut modules, mut trace) =
        (MappedCode::default(), MappedModules::default(), Trace::default());
    entries.into_iter().for_each(|entry| code.add(entry));
    let name = |&(address, time): &_| {
        code.frame(&mut trace, &mut modules, address, time).map(|frame| shown_frame(&trace, frame))
    };
    queries.iter().map(name).collect()
}

#[test]
fn the_runtimes_map_and_dump_give_the_names_of_its_rundown() {
    for major in versions() {
        let run = require!(Run::of(major));
        let mut files = vec![("map", entries(&run.file("perf-").unwrap()))];
        if major > 3 {
            let mut dumped = Vec::new();
            read_jitdump(run.file("jit-").unwrap().as_slice(), |entry| dumped.push(entry)).unwrap();
            files.push(("dump", dumped));
        }
        for (file, entries) in files {
            // .NET destroys the map's line of such a name.
            let is_listed = |name: &str| name.is_ascii() || file == "dump";
            let methods: Vec<_> = run
                .methods
                .iter()
                .filter(|method| method.is_jitted && method.token.is_some() && is_listed(&method.name))
                .collect();
            let queries: Vec<_> =
                methods.iter().map(|method| (method.start + method.size - 1, u64::MAX)).collect();
            let theirs = methods
                .iter()
                .map(|method| Some(format!("{}!{}", run.modules[&method.module].name, method.name)));
            let wrong: Vec<_> = names(entries, &queries)
                .into_iter()
                .zip(theirs)
                .filter(|(ours, theirs)| ours != theirs)
                // Up to .NET 6, the rundown loses the parameters around a function pointer.
                .filter(|(ours, _)| major > 6 || !ours.as_ref().is_some_and(|name| name.contains("fnptr ")))
                .collect();
            assert!(methods.len() > 100);
            assert!(
                wrong.is_empty(),
                ".NET {major}, {file}: {} of {}: {:#?}",
                wrong.len(),
                methods.len(),
                &wrong[..wrong.len().min(8)]
            );
        }
    }
}

#[test]
fn a_map_reads_the_same_however_it_was_saved() {
    let clean =
        "0x7f0000001000 20 void [Shop] Größe::Run()[QuickJitted]\n00007F0000002000 A JS:*total a.js:1:2\n";
    let expected = entries(clean.as_bytes());
    assert_eq!(
        expected.iter().map(|entry| (entry.start, entry.size)).collect::<Vec<_>>(),
        [(0x7f00_0000_1000, 32), (0x7f00_0000_2000, 10)]
    );
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = [
        clean.replace('\n', "\r\n\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        format!("# title\n{}", clean.trim_end()),
    ];
    for bytes in others.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(entries(&bytes), expected);
    }
}

#[test]
fn a_reused_address_is_named_by_time_or_not_at_all() {
    let entry = |name: &str, time| Entry {
        start: 0x1000,
        size: 16,
        time,
        name: format!("void [M] T::{name}()[Optimized]"),
    };
    let timed =
        names(vec![entry("A", Some(10)), entry("B", Some(20))], &[(0x1000, 15), (0x100f, 25), (0x1010, 25)]);
    assert_eq!(timed, [Some("M!T.A()".into()), Some("M!T.B()".into()), None]);
    assert_eq!(names(vec![entry("A", None), entry("B", None)], &[(0x1000, 15)]), [None]);
    assert_eq!(names(vec![entry("A", None), entry("A", None)], &[(0x1000, 15)]), [Some("M!T.A()".into())]);
}

#[test]
fn other_runtimes_functions_have_one_name_at_every_tier() {
    for (text, module, function) in [
        ("JS:*total /app/shop.js:3:15", Some("node"), "total /app/shop.js:3:15"),
        ("JS:~total /app/shop.js:3:15", Some("node"), "total /app/shop.js:3:15"),
        ("py::Orders.total:/app/shop.py", Some("python"), "Orders.total /app/shop.py"),
        (
            "int shop.Orders.total(int, java.lang.String)",
            Some("java"),
            "shop.Orders.total(int, java.lang.String)",
        ),
        ("Lshop/Orders;::total", Some("java"), "shop.Orders.total"),
        ("TRACE_1::shop.lua:3", None, "TRACE_1::shop.lua:3"),
    ] {
        let name = parse_name(text);
        assert_eq!((name.module.as_deref(), &*name.function), (module, function));
    }
    assert!(parse_name("stub<7> AllocateTemporaryEntryPoints<PRECODE_FIXUP>").is_stub);
}

#[test]
fn processes_share_a_module_of_one_name_and_kind() {
    let (mut modules, mut trace) = (MappedModules::default(), Trace::default());
    for _process in 0..2 {
        let mut code = MappedCode::default();
        entries(b"10 8 void [java] T::A()[Optimized]\n20 8 Lshop/Orders;::total")
            .into_iter()
            .for_each(|entry| code.add(entry));
        for address in [0x10, 0x20] {
            code.frame(&mut trace, &mut modules, address, 0).unwrap();
        }
    }
    let found = Vec::from_iter(trace.modules.rows().iter().map(|module| (module.name.as_str(), module.kind)));
    assert_eq!(found, [("java", ModuleKind::Managed), ("java", ModuleKind::Opaque)]);
}

#[test]
fn an_entry_that_is_glued_to_a_garbled_one_is_found_among_lookalikes() {
    let lookalikes = " 0x1 1".repeat(50_000);
    let found = entries(format!("öße::Ru0x7f0000001000 20 Next{lookalikes}\n").as_bytes());
    let name = format!("Next{lookalikes}");
    assert!(found == [Entry { start: 0x7f00_0000_1000, size: 32, time: None, name }]);
}
