//! Whom the collector samples, and as whom it runs a command.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use nix::sys::signal::Signal;
use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{Running, program, require, root};
use perfbridge_tests::{
    Clocks, Collecting, Profile, collector, collector_path, in_pid_namespace, ledger, run, wait_for_cpu_time,
};

fn process_names(profile: &Profile) -> Vec<&str> {
    let name = |stack: &perfbridge_tests::Stack| {
        &*profile.trace.processes[profile.trace.threads[stack.thread].process].name
    };
    std::collections::BTreeSet::from_iter(profile.stacks.iter().map(name)).into_iter().collect()
}

#[test]
fn by_default_every_process_in_sight_is_sampled_and_no_other_is_stored() {
    require!(root());
    let (ledger, app) = (require!(ledger()), require!(App::build("Shop", 10)));
    let folder = tempfile::tempdir().unwrap();
    let _outsider = Running::ready(Command::new(ledger).args(["deep", "1000"]));
    let script = r#"
        "$0" collect all 2>said & collector=$!
        until grep -q Sampling said; do sleep 0.05; done
        "$1" threads 0.3; "$2" "$3" shares 1.5
        kill -TERM $collector; wait $collector"#;
    let mut shell = require!(in_pid_namespace(folder.path(), script));
    run(shell.arg(ledger).arg(&app.host).arg(&app.dll)).expect_success();

    let profile = Profile::read(folder.path().join("all.trace.zip"));
    assert!(
        (240.0..400.0).contains(&profile.inclusive("ledger::post")),
        "threads and processes started later are there"
    );
    assert!(profile.inclusive("Shop!Shop.Shares.Half()") > 0.0 && profile.named_managed_callers() >= 99.0);
    assert_eq!(profile.inclusive("ledger::descend"), 0.0);
    assert!(profile.trace.captures.rows()[0].quality.foreign_samples > 100);
    // One that began before the capture and was gone before its first sample was read has no name.
    let inside = ["", "collector", "dotnet", "exe", "grep", "ledger", "sh", "sleep"];
    assert!(
        process_names(&profile).iter().all(|name| inside.contains(name)),
        "{:?}",
        process_names(&profile)
    );
}

#[test]
fn processes_are_picked_by_pid_and_by_name_and_their_new_threads_weigh_once() {
    require!(root());
    let folder = tempfile::tempdir().unwrap();
    let [by_pid, by_name, bystander] = ["by-pid", "a-long-program-name", "bystander"].map(|name| {
        let link = folder.path().join(format!("{name}-{}", std::process::id()));
        std::os::unix::fs::symlink(ledger().unwrap(), &link).unwrap();
        Running::ready(Command::new(link).args(["threads", "1000"]))
    });
    let (pid, name) = (by_pid.pid().to_string(), format!("A-Long-Program-Name-{}", std::process::id()));
    let collecting =
        Collecting::start(collector(folder.path()).args(["collect", "a", "--pid", &pid, "--process", &name]));
    wait_for_cpu_time(by_pid.pid(), 600);
    [&by_pid, &by_name, &bystander]
        .into_iter()
        .for_each(|running| perfbridge_tests::signal(running.pid(), Signal::SIGSTOP));
    collecting.end(Signal::SIGTERM).expect_success();

    let profile = Profile::read(folder.path().join("a.trace.zip"));
    let names = process_names(&profile);
    assert!(
        names.len() == 2 && names[0] == name.to_lowercase() && names[1].starts_with("by-pid"),
        "{names:?}"
    );
    let trace = &profile.trace;
    let of_pid = profile
        .stacks
        .iter()
        .filter(|stack| trace.processes[trace.threads[stack.thread].process].pid == Some(by_pid.pid()));
    let time: f64 = of_pid.map(|stack| stack.weight).sum();
    assert!((520.0..750.0).contains(&time), "{time} ms, not 600");
}

#[test]
fn a_dotnet_app_is_found_by_its_assembly_and_the_capture_ends_with_it() {
    require!(root());
    let app = require!(App::build("Shop", 10));
    let folder = tempfile::tempdir().unwrap();
    let name = format!("Till{}", std::process::id());
    for suffix in ["dll", "runtimeconfig.json"] {
        std::fs::copy(app.dll.with_extension(suffix), folder.path().join(format!("{name}.{suffix}")))
            .unwrap();
    }
    let renamed = App { dll: folder.path().join(format!("{name}.dll")), ..app };
    let mut running = Running::ready(&mut renamed.command(["shares", "0.5", "--gated"]));
    let collecting = Collecting::start(collector(folder.path()).args(["collect", "a", "--process", &name]));
    running.send("go");
    let clocks = Clocks::parse(&running.line());
    running.finish();
    collecting.wait().expect_success().expect_said(&[
        "The target exited",
        "Shop.Shares.Spin",
        "Trace saved to a.trace.zip",
    ]);
    let time = Profile::read(folder.path().join("a.trace.zip")).inclusive("Program.Repeat");
    assert!((time / clocks.0["Run"] - 1.0).abs() < 0.1, "{time} ms, not {}", clocks.0["Run"]);
}

#[test]
fn under_sudo_the_command_and_the_archive_belong_to_the_user() {
    require!(root());
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    for (flags, expected) in [(&[][..], "1654 1655\n"), (&["--as-root"], "0 0\n")] {
        let mut command = collector(folder.path());
        command.env("SUDO_UID", "1654").env("SUDO_GID", "1655").args(["collect", "a"]).args(flags);
        let script = "echo $(id -u) $(id -g); i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";
        assert_eq!(run(command.args(["--", "sh", "-c", script])).expect_success().stdout, expected);
        let archive = std::fs::metadata(folder.path().join("a.trace.zip")).unwrap();
        assert_eq!((archive.uid(), archive.gid(), archive.mode() & 0o777), (1654, 1655, 0o600));
    }
}

#[test]
fn the_archive_can_go_to_standard_output_and_be_viewed() {
    require!(root());
    let folder = tempfile::tempdir().unwrap();
    let mut command = collector(folder.path());
    let output = command
        .args(["collect", "-", "--"])
        .arg(require!(ledger()))
        .args(["secret", "0.3"])
        .output()
        .unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("ready\n"));
    std::fs::write(folder.path().join("piped.trace.zip"), output.stdout).unwrap();
    // The converter reads larger debug files than the collector does, and may find more inlined frames.
    run(perfbridge_tests::converter(folder.path()).args([
        "convert",
        "piped.trace.zip",
        "-o",
        "piped.trace.zip",
    ]))
    .expect_success();

    let viewed = run(collector(folder.path()).args(["view", "piped.trace.zip"])).expect_success().stdout;
    let reported = run(perfbridge_tests::converter(folder.path()).args(["report", "piped.trace.zip"]))
        .expect_success()
        .stdout;
    assert!(viewed.contains("add_entries"), "{viewed}");
    assert_eq!(viewed, reported);

    for (flags, status) in [("--from 1 --fold add_entries --sort name --csv", 0), ("--from 2 --to 1", 2)] {
        let arguments = |command| [command, "piped.trace.zip"].into_iter().chain(flags.split(' '));
        let viewed = run(collector(folder.path()).args(arguments("view")));
        let reported = run(perfbridge_tests::converter(folder.path()).args(arguments("report")));
        assert_eq!((viewed.status.code(), viewed.stdout), (Some(status), reported.stdout));
    }
}

#[test]
fn a_terminal_gets_a_status_line() {
    require!(root().and(program("script")));
    let folder = tempfile::tempdir().unwrap();
    let running = Running::ready(Command::new(require!(ledger())).args(["secret", "1000"]));
    let line = format!("'{}' collect a --pid {} --duration 0.6", collector_path().display(), running.pid());
    let mut script = Command::new("script");
    let shown =
        run(script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm").current_dir(folder.path()))
            .expect_success()
            .stdout;
    assert!(shown.matches(" samples, 0 lost ").count() >= 2, "{shown}");
    let plain =
        run(Command::new("sh").args(["-c", &line]).current_dir(folder.path())).expect_success().stderr;
    assert!(!plain.contains(['\r', '\x1b']), "{plain:?}");
}
