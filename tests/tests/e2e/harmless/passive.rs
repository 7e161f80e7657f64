//! A default capture makes no contact, so even the most fragile target behaves as it does uncaptured.

use std::process::Command;

use perfbridge_testkit::dotnet::{App, framework, versions};
use perfbridge_testkit::{Running, program, require, root};
use perfbridge_tests::{
    Collecting, Docker, Profile, children_of, collector, docker, run, sample_for, volume,
};

use super::fragile_targets::{ask, capture, entries};

/// How often the threads that serve the diagnostics socket and its sessions have run. Any connection wakes one.
pub(super) fn diagnostics_runs(pid: u32) -> Vec<String> {
    let threads =
        std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|thread| thread.unwrap().path());
    let read =
        |thread: &std::path::Path, file| std::fs::read_to_string(thread.join(file)).unwrap_or_default();
    let theirs = threads.filter(|thread| read(thread, "comm").starts_with(".NET EventPipe"));
    let runs = Vec::from_iter(theirs.map(|thread| read(&thread, "schedstat")));
    assert!(!runs.is_empty(), "process {pid} has no diagnostics thread");
    runs
}

#[track_caller]
pub(super) fn expect_named(profile: &Profile, case: &str) {
    let working = profile.main_thread().filter(|stack| stack.has("Fragile!Fragile.Program.Work(int32)"));
    let working = Vec::from_iter(working);
    assert!(working.len() > 10, "{case}");
    assert!(working.iter().all(|stack| stack.has("Fragile!Fragile.Program.Main(")), "{case}");
}

fn fragile(major: u32, arguments: &[&str]) -> Result<Running, perfbridge_testkit::Missing> {
    let mut app = Running::ready(&mut App::build("Fragile", major)?.command(arguments));
    assert_eq!(ask(&mut app, "work"), "done");
    Ok(app)
}

#[test]
fn fifty_apps_are_never_woken_by_a_capture_ps_or_doctor() {
    require!(root());
    let built = require!(App::build("Fragile", 10));
    let mut apps = Vec::from_iter((0..50).map(|_| Running::start(&mut built.command([""; 0]))));
    apps.iter().for_each(|app| assert_eq!(app.line(), "ready"));
    let state = |apps: &[Running]| Vec::from_iter(apps.iter().map(|app| diagnostics_runs(app.pid())));
    let before = state(&apps);
    assert!(before.iter().all(|threads| threads.len() == 1), "{before:?}");

    let folder = tempfile::tempdir().unwrap();
    let pids = format!("--pid={}", Vec::from_iter(apps.iter().map(|app| app.pid().to_string())).join(","));
    let collecting = Collecting::start(collector(folder.path()).args(["collect", "a", &pids]));
    assert_eq!(ask(&mut apps[49], "work"), "done");
    assert_eq!(children_of(collecting.pid()), [0; 0], "it starts no process");
    collecting.stop().expect_said(&[" 0 lost"]);
    expect_named(&Profile::read(folder.path().join("a.trace.zip")), "one of fifty");

    let doctor = run(collector(folder.path()).args(["doctor", &pids])).expect_success();
    assert_eq!(doctor.stdout.matches("read from its memory").count(), 50, "{}", doctor.stdout);
    assert_eq!(state(&apps), before);
}

#[test]
fn ps_names_a_runtime_without_waking_it() {
    let built = require!(App::build("Fragile", 10));
    let script = r#"mkfifo in out; "$1" "$2" <in >out & exec 3>in; read -r _ <out; app=$!
        runs() { for t in /proc/$app/task/*; do grep -q EventPipe "$t/comm" && cat "$t/schedstat"; done; }
        before=$(runs); "$0" ps; [ -n "$before" ] && [ "$before" = "$(runs)" ]"#;
    let folder = tempfile::tempdir().unwrap();
    let mut command = require!(perfbridge_tests::in_pid_namespace(folder.path(), script));
    let listed = run(command.args([&built.host, &built.dll])).expect_success().stdout;
    assert!(listed.lines().any(|line| line.contains(" 10.") && line.contains("yes")), "{listed}");
}

/// Each `mmap` of its loader is held up, so the collector meets a runtime whose library is half mapped.
#[test]
fn a_runtime_that_is_still_being_loaded_is_not_taken_for_unreadable() {
    require!(root());
    for major in versions().into_iter().filter(|&major| major >= 6) {
        let (app, folder) = (require!(App::build("Shop", major)), tempfile::tempdir().unwrap());
        let library = require!(framework(major)).join("libcoreclr.so");
        let mut command = collector(folder.path());
        command.args(["collect", "a", "--"]).arg(require!(program("strace"))).args(["-o", "/dev/null", "-P"]);
        command.arg(library).args(["-e", "trace=mmap", "-e", "inject=mmap:delay_exit=150000"]);
        let ended = run(command.args([&app.host, &app.dll]).args(["shares", "0.5"])).expect_success();
        assert!(!ended.stderr.contains("diagnostics socket"), "{}", ended.stderr);
        assert!(Profile::read(folder.path().join("a.trace.zip")).inclusive("Shop!Shop.Shares.Spin(") > 0.0);
    }
}

#[test]
fn a_target_with_two_descriptors_to_spare_is_named() {
    require!(root());
    for major in versions() {
        let mut app = require!(fragile(major, &[]));
        let (pid, mut prlimit) = (app.pid(), Command::new(require!(program("prlimit"))));
        let open = entries(pid, "fd");
        run(prlimit.args([format!("--pid={pid}"), format!("--nofile={}", open + 2)])).expect_success();
        expect_named(&capture(&mut app, pid, &[]).0, &format!(".NET {major}"));
        assert_eq!(entries(pid, "fd"), open);
        assert!(app.finish().success(), ".NET {major}");
    }
}

#[test]
fn a_container_with_no_thread_and_two_megabytes_to_spare_is_named() {
    let (engine, built) = (require!(Docker::get()), require!(App::build("Fragile", 10)));
    let (container, mut command) = engine.run(&["--interactive", "--entrypoint=/dotnet/dotnet"]);
    // With tiers the app itself would start a thread, to compile in the background.
    command.args(["--env=DOTNET_TieredCompilation=0", &volume(built.dll.parent().unwrap(), "/fragile")]);
    let mut app = Running::ready(command.args([&engine.app_image, "/fragile/Fragile.dll"]));
    assert_eq!(ask(&mut app, "work"), "done");
    let pid = container.pid();
    let stats = docker(&["stats", "--no-stream", "--format={{.MemUsage}}", &container.name]).stdout;
    let limit = format!("{}m", stats.split_once("MiB").unwrap().0.parse::<f64>().unwrap().ceil() + 2.0);
    let threads = entries(pid, "task").to_string();
    docker(&[
        "update",
        "--pids-limit",
        &threads,
        "--memory",
        &limit,
        "--memory-swap",
        &limit,
        &container.name,
    ]);

    expect_named(&capture(&mut app, pid, &[]).0, "at its limits");
    assert!(app.finish().success());
}

/// `PERFBRIDGE_TEST_CAPTURES` sets how many captures each runtime gets.
#[test]
fn a_target_that_unloads_plug_ins_lives_and_is_named() {
    require!(root());
    let captures = std::env::var("PERFBRIDGE_TEST_CAPTURES").map_or(4, |count| count.parse().unwrap());
    for major in versions() {
        let mut app = require!(fragile(major, &["plugins", "700"]));
        let (pid, before) = (app.pid(), diagnostics_runs(app.pid()));
        for round in 0..captures {
            expect_named(&capture(&mut app, pid, &[]).0, &format!(".NET {major}, capture {round}"));
        }
        assert_eq!(diagnostics_runs(pid), before);
        expect_named(&capture(&mut app, pid, &["--runtime-events", "gc,exceptions"]).0, "with events");
        assert!(app.finish().success(), ".NET {major}");
    }
}

#[test]
fn a_target_that_listens_to_its_own_runtime_is_not_made_to_collect() {
    require!(root());
    for major in versions() {
        let mut app = require!(fragile(major, &["listener"]));
        let (pid, before) = (app.pid(), ask(&mut app, "collections"));
        expect_named(&capture(&mut app, pid, &[]).0, &format!(".NET {major}"));
        assert_eq!(ask(&mut app, "collections"), before, ".NET {major}");
    }
}

/// Only a rundown holds the runtime's locks, and so freezes its threads.
#[test]
fn a_target_with_100_000_methods_lists_none_of_them() {
    require!(root());
    let app = Running::ready(&mut require!(App::build("Shop", 8)).command(["methods"]));
    let before = diagnostics_runs(app.pid());
    let (profile, _) = sample_for(app.pid(), 500, &[]);
    assert_eq!(diagnostics_runs(app.pid()), before);
    let in_one = profile.main_thread().filter(|stack| stack.has("dynamicClass.") || stack.has("jit!?"));
    Profile::expect_share(in_one, 99.0, |stack| stack.has("Shop!dynamicClass.Method"));
}
