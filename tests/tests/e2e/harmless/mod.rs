//! Whatever befalls the collector, the target runs on, exits in good order and keeps nothing of ours.

mod fallback;
mod fragile_targets;
mod passive;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use perfbridge_testkit::dotnet::{App, versions};
use perfbridge_testkit::{Running, program, require, root};
use perfbridge_tests::{
    Clocks, Collecting, Profile, children_of, collector, files_in, run, sample_for, signal,
    wait_for_cpu_time, wait_until,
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

/// In a process group of its own, as a shell would start it. Only with names from events has it any session.
fn attach(folder: &Path, name: &str, pid: u32) -> Collecting {
    Collecting::spawn(
        collector(folder)
            .args(["collect", name, "--names", "events", "--pid", &pid.to_string()])
            .process_group(0),
    )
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
fn a_runtime_that_a_command_starts_after_its_capture_inherits_nothing_of_ours() {
    require!(root());
    for major in versions() {
        let (app, [temporary, output]) =
            (require!(App::build("Fragile", major)), [(); 2].map(|()| tempfile::tempdir().unwrap()));
        // The first runs during the capture, and the second once the collector has gone.
        let script = r#"env | grep -i -e eventpipe -e diagnostic; "$0" "$1" </dev/null
            kill -TERM $PPID; until [ -e a.trace.zip ]; do sleep 0.05; done
            "$0" "$1" </dev/null; echo "status $?"; ls "$TMPDIR"; echo over"#;
        let mut command = collector(output.path());
        command.env("TMPDIR", temporary.path()).args([
            "collect",
            "a",
            "--runtime-events",
            "gc,exceptions",
            "--provider",
        ]);
        command
            .args(["Microsoft-Windows-DotNETRuntimePrivate", "--", "sh", "-c", script])
            .args([app.host, app.dll]);
        let collecting = Collecting::spawn(&mut command);
        wait_until("the script is over", || collecting.stdout().contains("over"));
        assert_eq!(
            collecting.wait().expect_success().stdout,
            "ready\nready\nstatus 0\nover\n",
            ".NET {major}"
        );
    }
}

#[test]
fn a_launched_command_is_not_contacted_unless_events_are_selected() {
    require!(root());
    let (app, folder) = (require!(App::build("Shop", 10)), tempfile::tempdir().unwrap());
    let mut command = collector(folder.path());
    let collecting = Collecting::start(
        command.args(["collect", "a", "--"]).args([app.host, app.dll]).args(["shares", "100"]),
    );
    wait_until("the app runs", || collecting.stdout().contains("ready"));
    let [pid] = children_of(collecting.pid())[..] else {
        panic!("the collector has started more than its command")
    };
    wait_for_cpu_time(pid, 300);
    assert_eq!((children_of(collecting.pid()).len(), sockets(pid)), (1, 1));
    signal(pid, Signal::SIGKILL);
    collecting.wait().expect_success();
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
    run(collector(folder.path()).args(["stop", "a"])).expect_success();
    wait_until("the runtime samples no more", || switches_in_a_while() < 60);
    signal(pid, Signal::SIGKILL);
}

#[test]
fn a_command_that_outlives_its_capture_has_no_session_left() {
    require!(root());
    for how in [Signal::SIGTERM, Signal::SIGKILL] {
        let (app, folder) = (require!(App::build("Night", 10)), tempfile::tempdir().unwrap());
        let mut command = collector(folder.path());
        command.args([
            "collect",
            "a",
            "--runtime-events",
            "exceptions",
            "--",
            "sh",
            "-c",
            r#"echo $$; exec "$0" "$1""#,
        ]);
        let mut collecting = Running::start(command.args([app.host, app.dll]).stderr(Stdio::null()));
        let pid = collecting.line().parse().unwrap();
        assert_eq!(collecting.line(), "ready");
        wait_until("it has a session", || sockets(pid) == 2);
        signal(collecting.pid(), how);
        wait_until("it has none", || sockets(pid) == 1);
        collecting.send("throw unheard");
        assert_eq!(collecting.line(), "done");
        collecting.finish();
    }
}

#[test]
fn a_launched_runtime_that_becomes_another_user_runs_and_is_heard() {
    require!(root());
    for major in versions() {
        let (app, folder) = (require!(App::build("Busy", major)), tempfile::tempdir().unwrap());
        let mut command = collector(folder.path());
        // It may read the app wherever that lies, and may write nothing of root's.
        command
            .args(["collect", "a", "--runtime-events", "exceptions", "--"])
            .arg(require!(program("setpriv")));
        command.args([
            "--reuid=65534",
            "--securebits=+no_setuid_fixup",
            "--inh-caps=+dac_read_search",
            "--ambient-caps=+dac_read_search",
            "env",
        ]);
        command.arg("DOTNET_DefaultDiagnosticPortSuspend=1").args([app.host, app.dll]).arg("exceptions");
        run(&mut command).expect_success().expect_said(&["exited with status 0", "exceptions: "]);
    }
}

#[test]
fn a_perf_map_is_written_only_on_request() {
    require!(root());
    let app = Running::ready(&mut require!(App::build("Shop", 10)).command(["shares"]));
    let map = format!("/tmp/perf-{}.map", app.pid());
    sample_for(app.pid(), 50, &[]);
    assert!(!Path::new(&map).exists());
    sample_for(app.pid(), 50, &["--enable-perf-map"]);
    assert!(String::from_utf8_lossy(&fs::read(&map).unwrap()).contains("Shop.Program::Main"));
    fs::remove_file(map).unwrap();
}
