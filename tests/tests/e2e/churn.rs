//! Pids and addresses pass to other code during a capture, and no name goes with them.

use std::collections::HashSet;

use perfbridge_testkit::dotnet::{App, versions};
use perfbridge_testkit::native::shell;
use perfbridge_testkit::{Missing, Running, program, repository, require, root};
use perfbridge_tests::{
    Ended, Profile, Stack, collector, in_pid_namespace, run, sample_for, wait_for_cpu_time,
};
use perfbridge_trace::Frame;
use tempfile::TempDir;

/// A folder with the programs `red` and `tan`, and the libraries `red.so` and `tan.so`.
pub(crate) fn builds() -> Result<TempDir, Missing> {
    root().and(program("gcc"))?;
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(repository().join("tests/apps/native/churn.c"), folder.path().join("churn.c")).unwrap();
    let compile = "gcc -O1 -fno-optimize-sibling-calls -DCOLOUR=$colour churn.c -ldl";
    shell(
        folder.path(),
        &format!(
            "for colour in red tan; do {compile} -no-pie -o $colour; {compile} -shared -fPIC -o $colour.so; done"
        ),
    );
    Ok(folder)
}

fn launch(folder: &TempDir, command: &str) -> (Profile, Ended) {
    let ended =
        run(collector(folder.path()).args(["collect", "a", "--"]).args(command.split(' '))).expect_success();
    (Profile::read(folder.path().join("a.trace.zip")), ended)
}

/// `red` and `tan` had one pid, and each worked for 150 ms in its own function.
#[track_caller]
fn expect_two_programs_apart(profile: &Profile) {
    let trace = &profile.trace;
    let process = |stack: &Stack| &trace.processes[trace.threads[stack.thread].process];
    let spinning: Vec<_> = profile.stacks.iter().filter(|stack| stack.has("!spin_")).collect();
    Profile::expect_share(spinning.iter().copied(), 100.0, |stack| {
        stack.has(&format!("{0}!spin_{0}", process(stack).name))
    });
    assert_eq!(spinning.iter().map(|stack| process(stack).pid).collect::<HashSet<_>>().len(), 1);
    for function in ["spin_red", "spin_tan"] {
        assert!(
            (130.0..190.0).contains(&profile.inclusive(function)),
            "{function}: {}",
            profile.inclusive(function)
        );
    }
}

#[test]
fn a_process_that_runs_another_program() {
    let (profile, _) = launch(&require!(builds()), "./red work ./tan work");
    expect_two_programs_apart(&profile);
}

#[test]
fn a_program_that_gains_privileges() {
    let folder = require!(builds());
    shell(folder.path(), "chmod 755 . && chown 65534 tan && chmod u+s tan");
    let (profile, ended) = launch(&folder, "./red work ./tan libraries ./red.so ./tan.so");
    ended.expect_said(&["gains privileges"]);
    assert!(profile.inclusive("red!spin_red") > 130.0 && profile.inclusive("tan!use_library") > 100.0);
}

#[test]
fn a_pid_that_passes_to_another_process() {
    let folder = require!(builds());
    // The setting belongs to the test's own pid namespace. At the default 997 Hz, a CPU's timer stays in step with a
    // 1 ms beat for a third of a second, so beside the test of such a beat 150 ms showed as 122 to 170.
    let script = r#"
        "$0" collect a --frequency 1370 2>said & collector=$!
        until grep -q Sampling said; do sleep 0.05; done
        for colour in red tan; do echo 999 >/proc/sys/kernel/ns_last_pid; ./$colour work; done
        kill -TERM $collector; wait $collector"#;
    run(&mut require!(in_pid_namespace(folder.path(), script))).expect_success();
    expect_two_programs_apart(&Profile::read(folder.path().join("a.trace.zip")));
}

#[test]
fn a_library_that_is_loaded_where_another_was() {
    let (profile, ended) = launch(&require!(builds()), "./red libraries ./red.so ./tan.so");
    assert!(ended.stdout.lines().collect::<HashSet<_>>().len() < 10, "addresses are reused");
    Profile::expect_share(
        profile.stacks.iter().filter(|stack| stack.has("use_library") && stack.has("!spin")),
        100.0,
        |stack| {
            stack.has("load_first") == stack.has("red.so!spin")
                && stack.has("load_second") == stack.has("tan.so!spin")
        },
    );
    assert!(profile.inclusive("red.so!spin_red") > 150.0 && profile.inclusive("tan.so!spin_tan") > 150.0);
}

#[test]
fn a_storm_of_forks() {
    let folder = require!(builds());
    let script = r#"./tan libraries ./red.so ./tan.so >/dev/null & "$0" collect a -- ./red forks"#;
    let ended = run(&mut require!(in_pid_namespace(folder.path(), script))).expect_success();
    ended.expect_said(&["started and ended so many threads", "from threads to CPUs"]);
    let profile = Profile::read(folder.path().join("a.trace.zip"));
    assert!(profile.trace.processes.rows().iter().all(|process| process.name == "red"));
    // Timers on threads would lose the last fraction of a period that each child had on each CPU.
    for (function, expected) in [("work_for_5_ms", 750.0), ("work_for_half_a_ms", 750.0)] {
        let time = profile.inclusive(function);
        assert!((0.8..1.3).contains(&(time / expected)), "{function}: {time} ms, not {expected}");
    }
    assert!(profile.trace.processes.len() > 150);
    Profile::expect_share(profile.stacks.iter().filter(|stack| stack.has("spin_red")), 99.0, |stack| {
        stack.is_whole()
    });
}

/// A CPU's timer of exactly 1 ms would meet all of its rounds, or none.
#[test]
fn a_program_in_step_with_the_clock_has_its_true_weight() {
    let folder = require!(builds());
    let script = r#"
        "$0" collect a 2>said & collector=$!
        until grep -q Sampling said; do sleep 0.05; done
        ./red beat; kill -TERM $collector; wait $collector"#;
    run(&mut require!(in_pid_namespace(folder.path(), script))).expect_success();
    let time = Profile::read(folder.path().join("a.trace.zip")).inclusive("red!spin_red");
    assert!((480.0..800.0).contains(&time), "{time} ms, not 600");
}

#[test]
fn assemblies_that_are_unloaded() {
    require!(root());
    for major in versions() {
        let (app, folder) = (require!(App::build("Shop", major)), tempfile::tempdir().unwrap());
        let mut command = collector(folder.path());
        // It unloads from its start, so a method that it compiles before the session begins is never listed.
        run(command
            .args(["collect", "a", "--names", "events", "--"])
            .args(["env", "DOTNET_DefaultDiagnosticPortSuspend=1"])
            .args([&app.host, &app.dll])
            .args(["unload", "2"]))
        .expect_success();
        let profile = Profile::read(folder.path().join("a.trace.zip"));
        let in_plugin = || profile.stacks.iter().filter(|stack| stack.has("!Plugin."));
        // A method may be gone before its prolog can be read.
        Profile::expect_share(in_plugin(), 80.0, Stack::is_whole);
        Profile::expect_share(in_plugin().filter(|stack| stack.is_whole()), 100.0, |stack| {
            stack.has("Plugins.CallRed") == stack.has("RedPlugin!Plugin.Red")
                && stack.has("Plugins.CallBlue") == stack.has("BluePlugin!Plugin.Blue")
        });
        assert!(profile.inclusive("jit!?") * 50.0 < profile.inclusive("!Plugin."), ".NET {major}");
    }
}

/// About one rundown in a hundred would crash it.
#[test]
fn a_runtime_that_keeps_unloading_assemblies_is_not_asked_to_list_its_methods() {
    require!(root());
    for major in versions() {
        let running = Running::ready(&mut require!(App::build("Shop", major)).command(["unload"]));
        wait_for_cpu_time(running.pid(), 300);
        let (profile, ended) = sample_for(running.pid(), 500, &["--names", "events"]);
        ended.expect_said(&["it unloads assemblies", "--force-rundown"]);
        assert_eq!(profile.inclusive("Shop!Shop.Program.Main"), 0.0, "only a rundown would name it");
        assert!(profile.inclusive("RedPlugin!Plugin.Red") > 0.0, ".NET {major}: {}", ended.stderr);
        // Unlisted JIT code must not pass for a stub. A ReadyToRun image's thunks are `[stub]` too, by their address.
        Profile::expect_share(&profile.stacks, 100.0, |stack| {
            stack.frames.iter().all(|&frame| profile.trace.frames[frame] != Frame::Stub)
        });
    }
}

#[test]
fn a_file_system_that_hangs_costs_only_its_own_names() {
    let folder = require!(program("bindfs").and(builds()));
    let script = r#"
        mkdir mounted; bindfs -f -o kernel_cache . mounted & daemon=$!
        until [ -e mounted/red ]; do sleep 0.05; done
        mounted/red forever & ./tan forever &
        until pgrep -x red && pgrep -x tan; do sleep 0.05; done
        "$0" collect sound --process red --duration 0.5
        kill -STOP $daemon
        "$0" collect hung --process red --process tan --duration 0.5"#;
    let ended = run(&mut require!(in_pid_namespace(folder.path(), script))).expect_success();
    ended.expect_said(&["mounted/red did not answer within 5 s"]);
    let [sound, hung] =
        ["sound", "hung"].map(|name| Profile::read(folder.path().join(format!("{name}.trace.zip"))));
    assert!(sound.inclusive("red!spin_red") > 0.0 && hung.inclusive("tan!spin_tan") > 0.0);
    assert!(hung.inclusive("spin_red") == 0.0 && hung.inclusive("red!?") > 0.0);
}
