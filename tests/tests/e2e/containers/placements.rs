//! Wherever the collector runs, the names are the same.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;

use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{Running, program, require, root};
use perfbridge_tests::{
    Chains, Clocks, Collecting, Docker, Profile, collector, collector_path, docker, run, sample_for,
    shared_folder, volume, wait_for_cpu_time,
};

use super::{GRANTS, app_process, captured, expect_shares_named, from_host, from_sidecar};

#[test]
fn a_sidecar_with_two_grants_profiles_an_untouched_app_until_docker_stops_it() {
    let engine = require!(Docker::get());
    let app = engine.app(&["--env=PASSWORD=swordfish"], &["mix"]);
    assert!(!app.file("/bin").exists() && app.file("/dotnet/dotnet").exists());
    let out = tempfile::tempdir().unwrap();
    chown(out.path(), Some(4321), Some(8765)).unwrap();

    let (sidecar, mut command) = engine.sidecar(&app, out.path(), &GRANTS);
    let collecting = Collecting::start(command.args(["collect", "capture", "--pid=1"]));
    wait_for_cpu_time(app.pid(), 3000);
    sidecar.stop();
    let ended = collecting.wait().expect_success();
    ended.expect_said(&["Trace saved to capture.trace.zip", "SYSLOG"]);
    println!("{}", ended.stderr);

    let profile = captured(out.path());
    let process = app_process(&profile).clone();
    assert_eq!((process.pid, process.container.unwrap().id), (Some(1), Some(app.id())));
    assert!(profile.named_managed_callers() >= 99.0, "{}", profile.named_managed_callers());
    let known = Chains::of_mix();
    Profile::expect_share(profile.main_thread(), 99.0, |stack| known.hold(stack));

    let archive = fs::File::open(out.path().join("capture.trace.zip")).unwrap();
    let facts = archive.metadata().unwrap();
    assert_eq!((facts.mode() & 0o7777, facts.uid(), facts.gid()), (0o600, 4321, 8765));
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 1, "nothing else is left");
    assert!(!format!("{:?}", profile.trace).contains("swordfish"));
    let mut zip = zip::ZipArchive::new(archive).unwrap();
    for index in 0..zip.len() {
        let mut bytes = Vec::new();
        zip.by_index(index).unwrap().read_to_end(&mut bytes).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).replace('\0', "").contains("swordfish"));
    }
}

#[test]
fn the_host_a_sidecar_and_the_container_itself_see_the_same_names() {
    let engine = require!(Docker::get());
    let out = shared_folder();
    let mounts = [volume(collector_path(), "/collector:ro"), volume(out.path(), "/out")];
    let flags = ["--read-only", "--tmpfs=/scratch", "--env=TMPDIR=/scratch", &mounts[0], &mounts[1]];
    let app = engine.app(&[&flags[..], &GRANTS].concat(), &["shares"]);

    let mut inside = Command::new("docker");
    inside.args(["exec", "--user=0", "--workdir=/out", &app.name, "/collector"]);
    let mut start = Command::new("docker");
    run(start.args(inside.get_args()).args(["start", "capture", "--pid", "1"])).expect_success();
    wait_for_cpu_time(app.pid(), 500);
    run(inside.args(["stop", "capture"])).expect_success();

    let (host, _) = from_host(&app, 500);
    let process = app_process(&host);
    assert_eq!((process.pid, process.inner_pid), (Some(app.pid()), Some(1)));
    assert_eq!(process.container.as_ref().unwrap().name.as_ref(), Some(&app.name));
    for profile in [host, from_sidecar(engine, &app, &GRANTS, 500).0, captured(out.path())] {
        expect_shares_named(&profile);
        assert_eq!(app_process(&profile).container.as_ref().unwrap().id, Some(app.id()));
    }
}

#[test]
fn a_container_or_cgroup_includes_later_processes_at_their_true_weight_and_no_others() {
    let engine = require!(Docker::get());
    let app = engine.app(&[], &["sleepy"]);
    let _outsider = Running::ready(&mut require!(App::build("Shop", 10)).command(["sleepy"]));
    let memberships = fs::read_to_string(format!("/proc/{}/cgroup", app.pid())).unwrap();
    let cgroup = memberships.lines().last().unwrap().rsplit(':').next().unwrap();
    for target in [["--container", &app.id()[..12]], ["--cgroup", cgroup]] {
        let out = tempfile::tempdir().unwrap();
        let collecting = Collecting::start(collector(out.path()).args(["collect", "capture"]).args(target));
        let later = docker(&["exec", &app.name, "/dotnet/dotnet", "/app/Shop.dll", "shares", "2"]);
        collecting.stop();

        let profile = captured(out.path());
        let expected = Clocks::parse(later.stdout.lines().last().unwrap()).0["Half"];
        let trace = &profile.trace;
        let later = profile.stacks.iter().filter(|stack| {
            let process = &trace.processes[trace.threads[stack.thread].process];
            process.inner_pid != Some(1) && stack.has("Shop!Shop.Shares.Half()")
        });
        let found: f64 = later.map(|stack| stack.weight).sum();
        assert!((found - expected).abs() < expected * 0.1 + 20.0, "{target:?}: {found} ms, not {expected}");
        let mut apps = profile.trace.processes.rows().to_vec();
        apps.retain(|process| process.name == "dotnet");
        // `docker exec` joins the cgroup just before it becomes the app, and may be seen under the app's name.
        let pids: std::collections::HashSet<_> = apps.iter().map(|process| process.pid).collect();
        assert_eq!(pids.len(), 2, "{apps:?}");
        assert!(apps.iter().all(|process| process.container.as_ref().unwrap().id == Some(app.id())));
    }
}

#[test]
fn time_user_and_pid_namespaces_change_no_name() {
    require!(root());
    let shop = require!(App::build("Shop", 10));
    let mut command = Command::new(require!(program("unshare")));
    command.args(["--map-root-user", "--time", "--monotonic=86400", "--boottime=86400"]);
    command.args(["--pid", "--mount-proc", "--kill-child"]).args([shop.host, shop.dll]).arg("reuse");
    let parent = Running::ready(command.env("DOTNET_EnableDiagnostics", "1"));
    let child = fs::read_to_string(format!("/proc/{0}/task/{0}/children", parent.pid())).unwrap();

    // With the clocks mixed up, a reused address would get another method's name.
    let (profile, _) = sample_for(child.trim().parse().unwrap(), 1000, &[]);
    let in_methods = profile.stacks.iter().filter(|stack| stack.has("dynamicClass."));
    Profile::expect_share(in_methods, 100.0, |stack| stack.has("CallRed") == stack.has("dynamicClass.Red"));
    assert!(profile.named_managed_callers() >= 99.0);
}

#[test]
fn a_container_or_cgroup_that_is_not_there_is_an_error() {
    let engine = require!(Docker::get());
    let (out, name) = (tempfile::tempdir().unwrap(), engine.new_name());
    for (flag, cure) in [("--container", "collector ps"), ("--cgroup", "/proc/PID/cgroup")] {
        run(collector(out.path()).args(["collect", "capture", flag, &name])).expect_error(&[&name, cure]);
    }
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
}
