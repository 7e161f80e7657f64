//! Thread time stays true where threads switch too often for each wait to have a stack.

use std::path::Path;

use perfbridge_testkit::{Missing, require, root};
use perfbridge_tests::{Clocks, Ended, Stack, in_pid_namespace, run};
use perfbridge_trace::Trace;

use crate::pinning::on_one_cpu;
use crate::thread_time::{expect_near, expect_whole_lives, thread_time};

/// Leaves `capture.trace.zip` in `folder`. The collector may move to events on each CPU, so it gets a pid namespace,
/// and in it a busy bystander.
fn capture_storm(
    folder: &Path,
    workload: [&str; 2],
    (frequency, niceness): (&str, &str),
) -> Result<(Ended, Clocks), Missing> {
    let script = r#"
        yes >/dev/null &
        mkfifo gate; nice -n $NICENESS "$@" --gated <gate >report & app=$!; exec 3>gate
        until grep -qs ready report; do sleep 0.05; done
        "$0" collect capture --thread-time --frequency $FREQUENCY --pid $app 2>said & collector=$!
        until grep -qs Sampling said; do sleep 0.05; done
        echo >&3; until grep -q rounds report; do sleep 0.2; done
        kill -TERM $collector; wait $collector && cat report && cat said >&2"#;
    let ((storm, _turn), mut command) = (on_one_cpu(workload)?, in_pid_namespace(folder, script)?);
    command
        .env("FREQUENCY", frequency)
        .env("NICENESS", niceness)
        .arg(storm.get_program())
        .args(storm.get_args());
    let ended = run(&mut command).expect_success();
    let clocks = Clocks::parse(ended.stdout.lines().last().unwrap());
    Ok((ended, clocks))
}

#[test]
fn rare_waits_that_take_most_of_a_storms_time_get_their_stack() {
    let folder = tempfile::tempdir().unwrap();
    // Other load would stretch the trades, until the dozes were a small part of the time.
    let (_, clocks) = require!(capture_storm(folder.path(), ["dozes", "6"], ("20", "-15")));
    let profile = thread_time(folder.path().join("capture.trace.zip"));
    expect_whole_lives(&profile);
    expect_near("Doze", profile.inclusive("Storm.Doze("), clocks.0["Doze"], 15.0);
}

#[test]
fn a_storm_of_switches_keeps_totals_true_and_the_archive_small() {
    require!(root());
    // The lower frequency leaves most switches without a stack even where other load slows the storm.
    // The higher one must give nearly every trade its stack, so there no other load may hold the storm up.
    for (frequency, niceness) in [("1000", "-15"), ("100", "0")] {
        let folder = tempfile::tempdir().unwrap();
        let (ended, Clocks(clocks, _)) =
            require!(capture_storm(folder.path(), ["storm", "6"], (frequency, niceness)));
        let archive = folder.path().join("capture.trace.zip");

        let profile = thread_time(&archive);
        expect_whole_lives(&profile);
        assert!(profile.trace.processes.rows().iter().all(|process| process.name != "yes"));
        let start = profile.stacks.iter().find(|stack| stack.has("Program.Run(")).unwrap().time;
        let end = profile.stacks.iter().rfind(|stack| stack.has("Storm.Nap(")).unwrap().time;
        let timed = |is_wanted: fn(&Stack) -> bool| -> f64 {
            let stacks =
                profile.main_thread().filter(|stack| (start..=end).contains(&stack.time) && is_wanted(stack));
            stacks.map(|stack| stack.weight).sum()
        };
        expect_near("Nap", timed(|stack| stack.has("Storm.Nap(")), clocks["Nap"], 5.0);
        // Where other load holds up a single trade, no wait of that length may be sampled, and it has no stack.
        let trade = timed(|stack| stack.has("Storm.Trade("));
        let without_stack = timed(|stack| stack.names.len() == 1);
        expect_near("Trade", trade + without_stack, clocks["Trade"], 15.0);
        if frequency == "1000" {
            expect_near("Trade alone", trade, clocks["Trade"], 15.0);
        }
        assert!(trade > without_stack, "{trade} ms in Trade, and {without_stack} ms without a stack");
        let seconds = profile.trace.captures[Trace::only_capture()].duration as f64 / 1e9;
        assert!((archive.metadata().unwrap().len() as f64) < 2e6 * seconds);
        if frequency == "100" {
            ended.expect_said(&["1 switch in "]);
        }
        if clocks["Switches"] / clocks["Trade"] > 40.0 {
            ended.expect_said(&["from threads to CPUs"]);
        }
    }
}
