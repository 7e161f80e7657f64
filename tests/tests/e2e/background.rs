//! `start`, `stop` and `recover`, and scripts that were written for perfcollect.

use std::fs;
use std::path::Path;
use std::time::Instant;

use nix::sys::signal::Signal;
use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{Running, require, root};
use perfbridge_tests::{
    Collecting, Ended, Profile, collector, files_in, run, signal, wait_for_cpu_time, wait_until,
};
use perfbridge_trace::ViewKind;

use crate::containers::expect_shares_named;

fn in_folder(folder: &Path, line: &str) -> Ended {
    run(collector(folder).args(line.split(' ')))
}

/// The process that holds the lock on the log of `start capture`.
fn started_collector(folder: &Path) -> Option<u32> {
    let log = fs::File::open(folder.join("capture.trace.log")).unwrap();
    let mut lock =
        nix::libc::flock { l_type: nix::libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    nix::fcntl::fcntl(log, nix::fcntl::FcntlArg::F_GETLK(&mut lock)).unwrap();
    Some(lock.l_pid.cast_unsigned()).filter(|&pid| pid != 0)
}

#[test]
fn start_samples_in_the_background_until_stop() {
    require!(root());
    let app = Running::ready(&mut require!(App::build("Shop", 10)).command(["shares"]));
    let folder = tempfile::tempdir().unwrap();
    let (out, start) = (folder.path(), format!("start capture -pid {}", app.pid()));
    in_folder(out, "stop capture").expect_error(&["no capture called capture"]);
    in_folder(out, "start capture --pid 4000000000").expect_error(&["no process 4000000000"]);
    assert_eq!(files_in(out), [""; 0]);

    in_folder(out, &start).expect_success().expect_said(&["collector stop capture"]);
    in_folder(out, &start).expect_error(&["being captured already"]);
    wait_for_cpu_time(app.pid(), 500);
    let stopped = in_folder(out, "stop capture").expect_success();
    assert!(stopped.stderr.ends_with("Trace saved to capture.trace.zip\n"), "{}", stopped.stderr);
    expect_shares_named(&Profile::read(out.join("capture.trace.zip")));
    assert_eq!(files_in(out), ["capture.trace.zip"]);
}

#[test]
fn stop_reports_a_capture_that_ended_by_itself_and_recovers_one_that_was_killed() {
    require!(root());
    let app = Running::ready(&mut require!(App::build("Shop", 10)).command(["shares"]));
    let folder = tempfile::tempdir().unwrap();
    let (out, start) = (folder.path(), format!("start capture --pid {}", app.pid()));
    let wait_for_end = || wait_until("the collector ends", || started_collector(out).is_none());

    in_folder(out, &format!("{start} --duration 0.5")).expect_success();
    wait_for_end();
    in_folder(out, "stop capture").expect_success().expect_said(&["Trace saved to"]);

    in_folder(out, &start).expect_success();
    wait_for_cpu_time(app.pid(), 1200);
    signal(started_collector(out).unwrap(), Signal::SIGKILL);
    wait_for_end();
    in_folder(out, "stop capture").expect_success().expect_said(&["Recovered"]);
    expect_shares_named(&Profile::read(out.join("capture.trace.zip")));
    assert_eq!(files_in(out), ["capture.trace.zip"]);
}

#[test]
fn a_killed_collector_loses_at_most_its_last_second_even_if_the_target_is_gone() {
    require!(root());
    let app = Running::ready(&mut require!(App::build("Shop", 10)).command(["shares"]));
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path();
    let collecting =
        Collecting::start(collector(out).args(["collect", "capture", "--pid", &app.pid().to_string()]));
    let start = Instant::now();
    in_folder(out, "recover capture").expect_error(&["another collector is writing"]);
    wait_for_cpu_time(app.pid(), 1500);
    let killed_at = start.elapsed().as_secs_f64() * 1000.0;
    collecting.end(Signal::SIGKILL);
    drop(app);
    assert_eq!(files_in(out), ["capture.trace.spool"]);

    in_folder(out, "recover capture.trace.spool").expect_success().expect_said(&["Recovered"]);
    let profile = Profile::read(out.join("capture.trace.zip"));
    expect_shares_named(&profile);
    let last = profile.stacks.last().unwrap().time;
    assert!(last >= killed_at - 1000.0, "the last sample is at {last} ms of {killed_at}");
    in_folder(out, "recover capture").expect_error(&["nothing is left"]);
}

#[test]
fn a_perfcollect_script_keeps_working() {
    require!(root());
    let app = Running::ready(&mut require!(App::build("Shop", 10)).command(["mix"]));
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path();
    for line in ["install", "install -force", "setenv"] {
        in_folder(out, line).expect_success().expect_said(&["Nothing is needed"]);
    }

    let options = "-CollectSec 2 -threadtime -system -hwevents -buffersize 2048 -gcwithheap -noperf";
    let ended = in_folder(out, &format!("collect sample -PID {} {options}", app.pid())).expect_success();
    ended.expect_said(&["for 2 s", "warning: -noperf is not honoured"]);
    assert!(ended.stderr.ends_with("Trace saved to sample.trace.zip\n"), "{}", ended.stderr);
    for view in ["cpu", "thread-time", "alloc"] {
        let profile = Profile::read_view(out.join("sample.trace.zip"), &ViewKind::from(view.to_owned()));
        assert!(profile.inclusive("Shop.Checkout.Round") > 0.0, "{view}");
    }

    for (graph, flag) in [("caller", "--tree"), ("callee", "--inverted")] {
        let old = in_folder(out, &format!("view sample.trace.zip -processfilter dotnet -graphtype {graph}"));
        let new = in_folder(out, &format!("view sample.trace.zip --process dotnet {flag}")).expect_success();
        assert_eq!(old.expect_success().stdout, new.stdout);
    }
    let refused = in_folder(out, "view sample.trace.zip -viewer lttng");
    assert_eq!(refused.status.code(), Some(2));
    refused.expect_said(&["converter events"]);
}
