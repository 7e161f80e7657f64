//! Node.js, Python and the JVM are named from their perf maps and jitdumps.

use std::path::PathBuf;
use std::process::Command;

use perfbridge_testkit::{Running, program, repository, require, root};
use perfbridge_tests::{Collecting, Profile, collector, run, sample_for, wait_for_cpu_time};

fn script(name: &str) -> PathBuf {
    repository().join("tests/apps/scripts").join(name)
}

/// These runtimes write to `/tmp` whatever they are told.
struct MapOf(u32);

impl Drop for MapOf {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(format!("/tmp/perf-{}.map", self.0));
    }
}

#[test]
fn node_is_named_from_its_map_or_its_jitdump() {
    require!(root());
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let folder = tempfile::tempdir().unwrap();
        // It holds back the end of a jitdump until it exits.
        let mut command = collector(folder.path());
        command
            .args(["collect", "node", "--"])
            .arg(require!(program("node")))
            .args([flag, "--no-turbo-inlining"]);
        run(command.arg(script("tally.js")).arg("700")).expect_success();
        let profile = Profile::read(folder.path().join("node.trace.zip"));
        let _map = MapOf(profile.trace.processes.rows()[0].pid.unwrap());
        assert!(profile.inclusive("tallyOrders") > 300.0, "{flag}");
        assert!(profile.inclusive("jit!?") < 10.0, "{flag}");
    }
}

#[test]
fn a_runtime_without_a_map_is_told_how_to_write_one() {
    require!(root());
    let running = Running::ready(Command::new(require!(program("node"))).arg(script("tally.js")));
    let (profile, ended) = sample_for(running.pid(), 200, &[]);
    Profile::expect_share(profile.main_thread(), 90.0, |stack| stack.has("jit!?"));
    ended.expect_said(&["--perf-basic-prof"]);
}

#[test]
fn python_functions_are_named() {
    require!(root());
    let mut python = Command::new(require!(program("python3.12")));
    let running = Running::ready(python.args(["-X", "perf"]).arg(script("tally.py")));
    let _map = MapOf(running.pid());
    let (profile, _) = sample_for(running.pid(), 400, &[]);
    Profile::expect_share(profile.main_thread(), 95.0, |stack| {
        stack.has("tally_orders") && stack.has("<module>") && stack.is_whole()
    });
}

#[test]
fn java_methods_are_named_from_a_map_that_is_written_at_exit() {
    require!(root());
    let folder = tempfile::tempdir().unwrap();
    run(Command::new(require!(program("javac"))).arg("-d").arg(folder.path()).arg(script("Tally.java")))
        .expect_success();
    let mut java = Command::new(require!(program("java")));
    java.args([
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+DumpPerfMapAtExit",
        "-XX:+PreserveFramePointer",
        "-XX:-Inline",
    ]);
    let mut running = Running::ready(java.current_dir(folder.path()).arg("Tally"));
    let _map = MapOf(running.pid());
    wait_for_cpu_time(running.pid(), 500);

    let collecting = Collecting::start(collector(folder.path()).args([
        "collect",
        "java",
        "--pid",
        &running.pid().to_string(),
    ]));
    wait_for_cpu_time(running.pid(), 500);
    assert!(running.finish().success());
    collecting.wait().expect_success().expect_said(&["The target exited"]);
    let profile = Profile::read(folder.path().join("java.trace.zip"));
    assert!(profile.inclusive("tallyOrders") > 0.7 * profile.total());
}
