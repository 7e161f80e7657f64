//! `converter source`.

use perfbridge_testkit::native::{self, function, line_with};
use perfbridge_testkit::{Missing, dotnet, require};
use perfbridge_trace::{Frame, IlLocation, IlMapEntry, JitCode, Location, Symbol, Trace};
use serde_json::{Value, json};

use crate::server::Server;
use crate::stripped::{Desk, module_at};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// `Twice` is the first method, and its first statement is at IL offset 0.
const SOURCE: &str = r#"[assembly: System.Reflection.AssemblyInformationalVersion("1.2.3+COMMIT")]
public static class Größe
{
	public static int Twice(int value)
	{
		value *= 2; // first statement
		System.Console.Write(value);
		return value; // last statement
	}
}
"#;

/// Compiles [`SOURCE`] as `/_/src/Größe.cs`, and captures 3 ms in its first statement and 1 ms in its last.
fn managed(options: &str, source_link: &str) -> Result<Desk, Missing> {
    let (desk, sdk, framework) = (Desk::new(), dotnet::installation(10)?, dotnet::framework(10)?);
    desk.shell("mkdir -p checkout/src bin");
    std::fs::write(desk.path("checkout/src/Größe.cs"), SOURCE.replace("COMMIT", COMMIT)).unwrap();
    std::fs::write(
        desk.path("link.json"),
        json!({"documents": {"/_/*": format!("{source_link}/*")}}).to_string(),
    )
    .unwrap();
    desk.shell(&format!(
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 '{0}/dotnet' '{0}'/sdk/10.*/Roslyn/bincore/csc.dll -nologo -noconfig -optimize \
         -target:library -r:'{1}/System.Private.CoreLib.dll' -r:'{1}/System.Runtime.dll' -r:'{1}/System.Console.dll' \
         -pathmap:$PWD/checkout=/_,$PWD/bin=/_/bin -sourcelink:link.json {options} -out:bin/Sizes.dll checkout/src/*.cs >&2",
        sdk.display(),
        framework.display()
    ));

    let mut trace = Trace::new(Default::default());
    let module = Some(trace.modules.push(module_at(&desk.path("bin/Sizes.dll"), "/app/Sizes.dll")));
    let il_map = [(0, 0), (8, 11), (16, -3)].map(|(native, il)| IlMapEntry { native, il }).into();
    let function = trace.texts.intern_ref("Größe.Twice(int32)");
    let code = trace.code.push(JitCode { module, function, tier: None, token: Some(0x0600_0001), il_map });
    let [first, last, neither] = [4, 9, 20].map(|offset| trace.frames.intern(Frame::Jit { code, offset }));
    // It lies behind the epilog, whatever the archive has stored for it.
    let il = Some(IlLocation { token: 0x0600_0001, offset: 11 });
    trace.symbols.set(neither, Symbol::Known([Location { il, ..Location::new(function) }].into()));
    // The PDB has no lines for a method that the compiler made up.
    let function = trace.texts.intern_ref("Größe.Generated()");
    let il_map = [IlMapEntry { native: 0, il: 0 }].into();
    let code = trace.code.push(JitCode { module, function, tier: None, token: Some(0x0600_0002), il_map });
    let generated = trace.frames.intern(Frame::Jit { code, offset: 4 });
    desk.capture(trace, vec![(vec![generated, last], 1), (vec![first], 3), (vec![neither], 2)]);
    Ok(desk)
}

fn hottest(listing: &Value) -> (u64, Option<&str>) {
    (listing["lines"][0]["line"].as_u64().unwrap(), listing["lines"][0]["text"].as_str().map(str::trim))
}

const FIRST: (u64, Option<&str>) = (6, Some("value *= 2; // first statement"));

#[test]
fn managed_lines_come_from_the_pdb_and_their_text_from_a_folder_or_source_link() {
    let served = tempfile::tempdir().unwrap();
    let server = Server::of_folder(served.path());
    let desk = require!(managed("-debug:portable", &server.url));
    let source =
        |flags: &str| desk.run(&format!("source in.trace.zip twice --symbol-path bin {flags}")).success();
    assert!(desk.run("source in.trace.zip Twice").success().stderr.contains("no portable PDB of its build"));

    let without = source("");
    let url = format!("{}/src/Gr%C3%B6%C3%9Fe.cs", server.url);
    assert!(
        ["/_/src/Größe.cs", "Größe.cs:6", COMMIT, &url].iter().all(|part| without.stdout.contains(part)),
        "{without:?}"
    );
    assert!(without.stderr.contains("--source-link") && server.take_requests().is_empty());

    let listing = source("--json --source-path checkout").json();
    assert_eq!((hottest(&listing), &listing["warnings"]), (FIRST, &json!([])));
    assert_eq!(
        [&listing["inclusive"], &listing["without_line"]["exclusive"], &listing["lines"][1]["line"]],
        [&json!(6.0), &json!(2.0), &json!(8)]
    );
    assert_eq!(
        source("--csv --source-path checkout").stdout.lines().nth(1),
        Some("/_/src/Größe.cs,6,3,3,value *= 2; // first statement")
    );

    // Saved in another way and somewhere else, beside a namesake.
    desk.shell(r"mkdir -p moved/a moved/b; echo other > moved/a/Größe.cs; sed 's/$/\r/' checkout/src/* | iconv -f utf-8 -t utf-16 > moved/b/Größe.cs");
    let listing =
        desk.run("_NT_SOURCE_PATH=nowhere;moved source in.trace.zip Twice --symbol-path bin --json").json();
    assert_eq!((hottest(&listing), &listing["warnings"]), (FIRST, &json!([])));

    desk.shell(r"mkdir old; tr '\n' '\r' < checkout/src/Größe.cs > old/Größe.cs");
    let listing = source("--json --source-path old").json();
    assert_eq!((hottest(&listing), &listing["warnings"]), (FIRST, &json!([])));

    desk.shell(&format!(
        "install -D checkout/src/* '{}/src/Gr%C3%B6%C3%9Fe.cs'; sed -i 1d checkout/src/*",
        served.path().display()
    ));
    assert!(source("--source-path checkout").stderr.contains("its checksum differs"));
    for requests in [1, 0] {
        let listing = source("--json --source-path checkout --source-link").json();
        assert_eq!((hottest(&listing), server.take_requests().len()), (FIRST, requests));
    }
}

#[test]
fn an_embedded_pdb_with_embedded_source_needs_only_the_assembly() {
    let desk = require!(managed("-debug:embedded -embed -checksumalgorithm:sha1", "unused"));
    desk.shell("rm -r checkout; test ! -e bin/Sizes.pdb");
    let listing = desk.run("source in.trace.zip Größe.Twice --symbol-path bin --json").json();
    assert_eq!((hottest(&listing), &listing["files"][0]["origin"]), (FIRST, &json!("embedded in the PDB")));

    let said = desk
        .run("source in.trace.zip Generated --symbol-path bin --source-path bin;nowhere")
        .success()
        .stderr;
    assert!(said.contains("its module's PDB has none"), "{said}");
    assert!(said.contains("names nowhere, which is not a folder") && !said.contains("names bin"), "{said}");
}

#[test]
fn native_cost_goes_to_the_line_of_each_inline_frame_and_recursion_counts_once() {
    let desk = Desk::new();
    let library = require!(native::elf(&desk.path("build"), "g++"));
    let line = |text| line_with(&desk.path("build/orders.cpp"), text);
    let (audit, checkout) = (function(&library, "audit"), function(&library, "checkout"));
    let in_tax = audit.clone().find(|address| {
        desk.shell(&format!("addr2line -e build/liborders.so {address:x}"))
            .contains(&format!(":{}", line("innermost line")))
    });

    let mut trace = Trace::new(Default::default());
    let module = trace.modules.push(module_at(&library, library.to_str().unwrap()));
    let [caller, entry, hot] = [checkout.start, audit.start, in_tax.unwrap()]
        .map(|address| trace.frames.intern(Frame::Address { module, address }));
    desk.capture(trace, vec![(vec![caller, hot, hot], 7), (vec![entry], 2), (vec![caller], 1)]);

    let costs = |arguments: &str| {
        let listing = desk.run(&format!("source in.trace.zip --json {arguments}")).json();
        let (number, first) = (|value: &Value| value.as_f64().unwrap(), &listing["lines"][0]);
        [
            &listing["inclusive"],
            &listing["exclusive"],
            &first["line"],
            &first["inclusive"],
            &first["exclusive"],
        ]
        .map(number)
    };
    assert_eq!(costs("audit"), [9.0, 2.0, line("hot line").into(), 7.0, 0.0]);
    assert_eq!(costs("shop::t*x"), [7.0, 7.0, line("innermost line").into(), 7.0, 7.0]);
    assert_eq!(costs("audit --exclude checkout")[..2], [2.0, 2.0]);

    let text = desk.run("source in.trace.zip shop::").success();
    assert!(
        text.stdout.lines().find(|line| line.contains("orders.cpp:")).unwrap().ends_with("// hot line"),
        "{text:?}"
    );
    assert!(text.stderr.contains("also fits liborders.so!shop::charge and 1 more"), "{text:?}");
    assert!(desk.run("source in.trace.zip nothing").failure(1).contains("no frame matches 'nothing'"));
}

#[test]
fn a_name_without_an_address_and_an_address_without_a_name_are_explained() {
    let desk = Desk::new();
    std::fs::write(desk.path("in.folded"), "?!?;[stub];libcoreclr.so!?;app!Run 3\n").unwrap();
    assert!(desk.run("source in.folded Run").success().stderr.contains("has names, but no addresses"));
    let said = desk.run("source in.folded libcoreclr.so!?").failure(1);
    assert!(said.contains("libcoreclr.so!? is code without a name"), "{said}");
}
