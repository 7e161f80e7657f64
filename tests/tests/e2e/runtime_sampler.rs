//! `--sampler runtime` gives wall-clock time without perf events.

use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{Running, require};
use perfbridge_tests::{Collecting, Profile, collector, run};
use perfbridge_trace::{Trace, ViewKind};

#[test]
fn each_threads_time_adds_up_to_the_captures() {
    for major in [8, 10] {
        let folder = tempfile::tempdir().unwrap();
        let app = Running::ready(&mut require!(App::build("Night", major)).command([""; 0]));
        let mut command = collector(folder.path());
        command.args([
            "collect",
            "a",
            "--sampler",
            "runtime",
            "--duration",
            "2",
            "--pid",
            &app.pid().to_string(),
        ]);
        Collecting::start(&mut command).wait().expect_success().expect_said(&["wall-clock"]);
        let profile = Profile::read_view(folder.path().join("a.trace.zip"), &ViewKind::WallClock);
        assert!(profile.trace.view(&ViewKind::Cpu).is_none());
        let duration = profile.trace.captures[Trace::only_capture()].duration as f64 / 1e6;
        let waiting: f64 = profile
            .main_thread()
            .filter(|stack| stack.has("Console.ReadLine"))
            .map(|stack| stack.weight)
            .sum();
        for time in [waiting, profile.inclusive("Night!Night.Program.Routine()")] {
            assert!((time / duration - 1.0).abs() < 0.05, ".NET {major}: {time} ms of {duration}");
        }
        Profile::expect_share(&profile.stacks, 100.0, |stack| !stack.has("!?") && !stack.has("PollGC"));
    }
}

#[test]
fn the_children_of_a_launched_command_are_sampled() {
    let (folder, app) = (tempfile::tempdir().unwrap(), require!(App::build("Busy", 10)));
    let mut command = collector(folder.path());
    command.args([
        "collect",
        "a",
        "--sampler",
        "runtime",
        "--",
        "sh",
        "-c",
        // The sampler is started through the socket, once the runtime is up.
        r#"for workload in deep contention; do { sleep 3; echo go; } | "$0" "$1" $workload --gated; done"#,
    ]);
    let ended = run(command.args([app.host, app.dll])).expect_success();
    let answers: serde_json::Value = serde_json::from_str(ended.stdout.lines().last().unwrap()).unwrap();
    let profile = Profile::read_view(folder.path().join("a.trace.zip"), &ViewKind::WallClock);
    let waited = answers["waited-ns"].as_f64().unwrap() / 1e6;
    let sampled = profile.inclusive("Locks.WaitForTill");
    assert!((sampled / waited - 1.0).abs() < 0.15, "{sampled} ms, not {waited}");
    assert!(profile.inclusive("Faults.Descend") > 80.0);
    assert!(profile.trace.processes.rows().iter().all(|process| process.name == "dotnet"));
}

#[test]
fn what_the_runtime_cannot_do_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = collector(folder.path());
    run(command.args(["collect", "a", "--sampler", "runtime", "--thread-time", "--", "true"]))
        .expect_error(&["--thread-time"]);
}
