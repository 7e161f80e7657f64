//! Whatever befalls the collector, the target runs on, exits in good order and keeps nothing of ours.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use perfbridge_testkit::dotnet::{App, versions};
use perfbridge_testkit::{Running, require, root};
use perfbridge_tests::{
    Clocks, Collecting, Profile, collector, files_in, signal, wait_for_cpu_time, wait_until,
};

/// From before the collector has connected, through the rundown, to steady sampling.
const MOMENTS: [u64; 7] = [0, 5, 15, 40, 100, 250, 700];

/// Its listening socket aside, each socket is a session.
fn sockets(pid: u32) -> usize {
    let links = fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    links.filter(|link| link.to_string_lossy().starts_with("socket:")).count()
}

/// In a process group of its own, as a shell would start it.
fn attach(folder: &Path, name: &str, pid: u32) -> Collecting {
    Collecting::spawn(collector(folder).args(["collect", name, "--pid", &pid.to_string()]).process_group(0))
}

fn signal_group(collecting: &Collecting, signal: Signal) {
    killpg(Pid::from_raw(collecting.pid().cast_signed()), signal).unwrap();
}

#[test]
fn the_target_outlives_a_collector_that_is_ended_or_killed_at_any_moment() {
    require!(root());
    for major in versions() {
        let [temporary, output] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let mut command = require!(App::build("Shop", major)).command(["sleepy", "0.2", "--gated"]);
        let mut app = Running::ready(command.env("TMPDIR", temporary.path()));
        let (own_files, own_sockets) = (files_in(temporary.path()), sockets(app.pid()));
        for how in [Signal::SIGKILL, Signal::SIGINT] {
            for moment in MOMENTS {
                let collecting = attach(output.path(), &format!("{how}-{moment}"), app.pid());
                std::thread::sleep(Duration::from_millis(moment));
                signal_group(&collecting, how);
                collecting.wait();
            }
        }
        wait_until("every session is over", || sockets(app.pid()) == own_sockets);
        assert_eq!(files_in(temporary.path()), own_files);
        assert!(!Path::new(&format!("/tmp/perf-{}.map", app.pid())).exists());
        app.send("go");
        assert!(Clocks::parse(&app.line()).0["Run"] > 0.0);
        assert!(app.finish().success(), ".NET {major}");
    }
}

#[test]
fn the_target_works_and_exits_while_collectors_are_suspended() {
    require!(root());
    for major in versions() {
        let output = tempfile::tempdir().unwrap();
        // It compiles without pause, so it would fill a socket that nobody reads.
        let mut app =
            Running::ready(&mut require!(App::build("Shop", major)).command(["compile", "1.5", "--gated"]));
        let suspended = MOMENTS.map(|moment| {
            let collecting = attach(output.path(), &moment.to_string(), app.pid());
            std::thread::sleep(Duration::from_millis(moment));
            signal_group(&collecting, Signal::SIGSTOP);
            collecting
        });
        app.send("go");
        assert!(Clocks::parse(&app.line()).0["Run"] > 0.0);
        assert!(app.finish().success(), ".NET {major}");
        for collecting in suspended {
            // As `fg` does: a relay that was just being started is still in the group.
            signal_group(&collecting, Signal::SIGCONT);
            collecting.wait();
        }
        assert!(files_in(output.path()).iter().all(|name| name.ends_with(".trace.zip")), "no spool is left");
    }
}

#[test]
fn a_collector_that_is_resumed_counts_what_it_lost() {
    require!(root());
    let folder = tempfile::tempdir().unwrap();
    let app = Running::ready(&mut require!(App::build("Shop", 10)).command(["shares"]));
    let collecting =
        Collecting::start(collector(folder.path()).args(["collect", "a", "--pid", &app.pid().to_string()]));
    signal(collecting.pid(), Signal::SIGSTOP);
    wait_for_cpu_time(app.pid(), 800);
    signal(collecting.pid(), Signal::SIGCONT);
    wait_for_cpu_time(app.pid(), 200);
    let ended = collecting.stop();

    let profile = Profile::read(folder.path().join("a.trace.zip"));
    let lost = profile.trace.captures.rows()[0].quality.lost_samples;
    assert!(
        lost > 400 && lost + profile.stacks.len() as u64 > 950,
        "{lost} lost, {} kept",
        profile.stacks.len()
    );
    ended.expect_said(&["could not hold every sample"]);
    assert!(profile.named_managed_callers() >= 99.0);
}

#[test]
fn a_launched_program_never_waits_for_the_collector() {
    require!(root());
    let app = require!(App::build("Shop", 10));
    let folder = tempfile::tempdir().unwrap();
    // The shell suspends the collector, which is its parent, before the runtime starts.
    let script = r#"kill -STOP $PPID; "$0" "$1" compile 1 && echo finished"#;
    let mut command = collector(folder.path());
    let collecting = Collecting::spawn(
        command.args(["collect", "a", "--", "sh", "-c", script]).arg(&app.host).arg(&app.dll),
    );
    wait_until("the program has finished", || collecting.stdout().contains("finished"));
    collecting.end(Signal::SIGCONT).expect_success().expect_said(&["exited with status 0"]);
}

#[test]
fn a_killed_collector_leaves_its_command_no_folder() {
    require!(root());
    let [temporary, output] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let mut command = collector(output.path());
    command.env("TMPDIR", temporary.path()).args([
        "collect",
        "a",
        "--",
        "sh",
        "-c",
        "ls $TMPDIR; kill -KILL $PPID",
    ]);
    assert!(Collecting::spawn(&mut command).wait().stdout.starts_with("perfbridge-"));
    wait_until("the folder is gone", || files_in(temporary.path()).is_empty());
}

#[test]
fn a_command_that_outlives_a_background_capture_keeps_its_errors_and_is_sampled_no_more() {
    require!(root());
    let app = require!(App::build("Shop", 10));
    let folder = tempfile::tempdir().unwrap();
    let mut command = collector(folder.path());
    command.args([
        "start",
        "a",
        "--sampler",
        "runtime",
        "--",
        "sh",
        "-c",
        r#"echo $$ >&2; exec "$0" "$1" sleepy 60"#,
    ]);
    let starting = Collecting::spawn(command.arg(&app.host).arg(&app.dll));
    wait_until("the app runs", || starting.stdout().contains("ready"));
    let pid: u32 = starting.stderr().lines().find_map(|line| line.parse().ok()).unwrap();
    // The sampler's thread is the one that wakes a thousand times a second.
    let switches_in_a_while = || {
        let switches = || -> u64 {
            let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let texts = tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok());
            texts
                .filter_map(|text| {
                    text.split_once("\nvoluntary_ctxt_switches:\t")?.1.lines().next()?.parse::<u64>().ok()
                })
                .sum()
        };
        let before = switches();
        std::thread::sleep(Duration::from_millis(500));
        switches().saturating_sub(before)
    };
    wait_until("the runtime samples", || switches_in_a_while() > 100);
    perfbridge_tests::run(collector(folder.path()).args(["stop", "a"])).expect_success();
    wait_until("the runtime samples no more", || switches_in_a_while() < 60);
    signal(pid, Signal::SIGKILL);
}

#[test]
fn what_a_command_writes_after_its_capture_fills_no_disk() {
    require!(root());
    let (app, folder) = (require!(App::build("Night", 10)), tempfile::tempdir().unwrap());
    let mut command = collector(folder.path());
    command.args([
        "collect",
        "a",
        "--provider",
        "Night-Flood",
        "--",
        "sh",
        "-c",
        r#"echo $$; exec "$0" "$1""#,
    ]);
    let mut collecting = Running::start(command.args([app.host, app.dll]).stderr(Stdio::null()));
    let pid = collecting.line();
    assert_eq!(collecting.line(), "ready");
    signal(collecting.pid(), Signal::SIGTERM);
    wait_until("the archive is there", || files_in(folder.path()) == ["a.trace.zip"]);
    collecting.send("flood 10000");
    assert_eq!(collecting.line(), "done");

    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().map(|entry| entry.unwrap().path());
    let is_events =
        |link: &_| fs::read_link(link).is_ok_and(|file| file.to_string_lossy().contains(".nettrace"));
    let events = descriptors.into_iter().find(is_events).unwrap();
    let position = || {
        let facts = fs::read_to_string(events.to_string_lossy().replace("/fd/", "/fdinfo/")).unwrap();
        facts.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    wait_until("megabytes are written and gone", || {
        position() > 10 << 20 && fs::metadata(&events).unwrap().len() == 0
    });
    assert!(collecting.finish().success());
}
