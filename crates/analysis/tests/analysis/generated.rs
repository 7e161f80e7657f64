//! The methods that the C# compiler generates.

use perfbridge_analysis::{Layout, MethodLines, Query, comparison_key};

use crate::traces::{grouped, report, trace};

const SAMPLES: &[&str] = &[
    "0 1 m!Repo`1[System.__Canon].Load(int32)",
    "0 2 m!Repo`1[System.__Canon].Load(int32) > m!Repo`1+<Load>d__3[System.__Canon].MoveNext()",
    "0 4 m!Repo`1+<>c[System.__Canon].<Load>b__3_0(int32)",
    "0 8 m!Repo`1[System.__Canon].<Load>g__Check|3_1()",
    "0 16 m!Repo`1[System.__Canon].Count()",
    "0 32 m!Cache.Load()",
];

#[test]
fn they_count_for_their_source_method_and_class() {
    let costs = |group| {
        let rows = report(&trace(SAMPLES), &grouped(group), Layout::ByName).rows;
        rows.iter().map(|row| format!("{} {}", row.exclusive, row.name)).collect::<Vec<_>>()
    };
    assert_eq!(costs("async")[2..], ["8 m!Repo`1.Load.Check", "4 m!Repo`1.Load.lambda", "3 m!Repo`1.Load"]);
    assert_eq!(costs("async;classes"), ["32 class m!Cache", "31 class m!Repo`1"]);
}

#[test]
fn lines_are_of_the_state_machine_and_not_of_its_starter() {
    let lines = |wanted: &str| {
        MethodLines::new(&trace(SAMPLES), None, Default::default(), &Query::default(), wanted).unwrap()
    };
    let (starter, machine) =
        ("m!Repo`1[System.__Canon].Load(int32)", "m!Repo`1+<Load>d__3[System.__Canon].MoveNext()");
    for wanted in ["Repo`1.Load", "m!Repo`1.Load", &machine.replace('3', "4")] {
        assert_eq!(lines(wanted).method, machine);
    }
    assert_eq!(lines(starter).method, starter);
    assert_eq!((&*lines("Load").method, lines("Load").others), ("m!Cache.Load()", vec![machine.to_owned()]));
    assert!(lines("Load.lambda").is_called("m!Repo`1.Load.lambda"));
    assert!(!lines("Load.lambda").is_called("Load.lambda"));
}

#[test]
fn renumbering_the_members_changes_no_key() {
    let key = |name: &str, number| comparison_key(&name.replace('#', number));
    for name in [
        "m!A+<Pay>d__#.MoveNext()",
        "m!A+<>c.<Pay>b__#_0()",
        "m!A+<>c__#`1[System.__Canon].<Pay>b__#_0()",
        "m!A+<>c__DisplayClass#_0.<Pay>b__1()",
        "m!A.<Pay>g__Local|#_0(value class <>c__DisplayClass#_0&)",
        "m!Box`1[A+<Pay>d__#].MoveNext()",
    ] {
        assert_eq!(key(name, "9"), key(name, "10"));
    }
    for name in
        ["m!A+<>c.<Pay>b__3_#()", "m!A+<>c__DisplayClass3_0.<Pay>b__#()", "m!A.<Pay>g__L|#()", "m!A.d__#()"]
    {
        assert_ne!(key(name, "0"), key(name, "1"));
    }
}
