//! `diff` finds what changed, and nothing else, even between Windows and Linux.

use std::path::Path;

use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{fixture, require, root};
use perfbridge_tests::{Ended, converter, measure, run};
use serde_json::Value;

fn diff(baseline: &Path, input: &Path, flags: &[&str]) -> (Vec<Value>, Ended) {
    let ended = run(converter(Path::new(".")).args(["diff", "--json"]).args([baseline, input]).args(flags));
    let report: Value = serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{}", ended.stderr));
    (report["rows"].as_array().unwrap().clone(), ended)
}

#[test]
fn the_method_that_was_made_slower_comes_first() {
    require!(root());
    // Two runtimes, so that no pid, thread id, address or tier is the same.
    let before = measure(&mut require!(App::build("Shop", 8)).command(["before", "2"]), &[]);
    let after = measure(&mut require!(App::build("Shop", 10)).command(["after", "2"]), &[]);

    let (rows, ended) = diff(&before.archive(), &after.archive(), &["--normalize", "--fail-above", "5"]);
    assert_eq!(rows[0]["name"], "Shop!Shop.Comparisons.Tax(int32)");
    assert_eq!(rows[0]["exclusive_within_error"], false);
    // Its share of the steps went from 2 in 22 to 7 in 27.
    let growth = rows[0]["exclusive_percent"].as_f64().unwrap();
    assert!((growth - 16.8).abs() < 5.0, "it grew by {growth} points");
    assert_eq!(ended.status.code(), Some(3));
    ended.expect_said(&["the share of Shop!Shop.Comparisons.Tax(int32) grew"]);

    let (rows, ended) =
        diff(&before.archive(), &after.archive(), &["--normalize", "--fail-above", "30", "--tree"]);
    ended.expect_success();
    let roots: Vec<_> =
        rows.iter().filter(|row| row["depth"].as_u64() < Some(3)).map(|row| &row["name"]).collect();
    assert_eq!(roots, ["ROOT", "Process Shop", "Threads"]);
}

/// As a Linux capture spells them. The Windows capture has them in `mscorlib`, from rundown events.
const IN_EVENTS: &[&str] = &[
    "System.DateTime.get_Now()",
    "System.String.Format(class System.IFormatProvider,class System.String,class System.Object[])",
    "System.Collections.Generic.Dictionary`2[System.__Canon,System.__Canon]..ctor(int32,class System.Collections.Generic.IEqualityComparer`1<!0>)",
];
/// Its NGEN PDB has these as `Append(Char*, Int32)` and `GetCustomAttributes(System.Type, Boolean)`.
const IN_NGEN_PDB: &[&str] = &[
    "System.Text.StringBuilder.Append(wchar*,int32)",
    "System.Reflection.RuntimeAssembly.GetCustomAttributes(class System.Type,bool)",
    "System.Reflection.CustomAttribute.GetCustomAttributes(class System.Reflection.RuntimeAssembly,class System.RuntimeType)",
];

#[test]
fn a_framework_method_is_one_row_for_windows_and_linux() {
    require!(root());
    let mut workload = require!(App::build("Shop", 8)).command(["framework", "2"]);
    // Precompiled code stays in use, where a higher tier would inline these methods into their callers.
    let linux = measure(workload.env("DOTNET_TieredCompilation", "0"), &[]);

    for (windows, methods) in [("net.4.5.2.x64", IN_EVENTS), ("net.4.5.x86.old", IN_NGEN_PDB)] {
        let (rows, ended) =
            diff(&require!(fixture(&format!("etl/{windows}.etl.zip"))), &linux.archive(), &[]);
        ended.expect_success();
        // A method keeps its Windows name only if Linux lacks it.
        for row in &rows {
            if let Some(method) = row["name"].as_str().unwrap().strip_prefix("mscorlib!") {
                let twin = format!("System.Private.CoreLib!{method}");
                assert!(
                    row["input_inclusive"] == 0.0 && rows.iter().all(|other| other["name"] != twin),
                    "{row}"
                );
            }
        }
        for method in methods {
            let name = format!("System.Private.CoreLib!{method}");
            let row =
                rows.iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no row is {name}"));
            assert!(row["baseline_inclusive"] != 0.0 && row["input_inclusive"] != 0.0, "{windows}: {row}");
        }
    }
}
