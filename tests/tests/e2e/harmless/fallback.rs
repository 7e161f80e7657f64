//! A runtime whose memory cannot be understood is asked for its methods, unless that is forbidden or would harm it.

use std::fs;
use std::path::Path;
use std::process::Command;

use perfbridge_testkit::dotnet::{App, framework};
use perfbridge_testkit::{Missing, Running, program, require, root};
use perfbridge_tests::{Profile, collector, run};

use super::fragile_targets::{ask, capture, entries};
use super::passive::{diagnostics_runs, expect_named};

/// The app on a copy of .NET 8, made in `folder`, whose library claims to be of another major version.
fn on_mislabelled_runtime(folder: &Path, claimed: u8) -> Result<App, Missing> {
    const LABEL: &[u8] = b"@(#)Version 8.";
    let (built, real) = (App::build("Fragile", 8)?, framework(8)?);
    let frameworks = folder.join("shared/Microsoft.NETCore.App");
    fs::create_dir_all(&frameworks).unwrap();
    let copy = |from: &Path, to: &Path| run(Command::new("cp").arg("-RL").args([from, to])).expect_success();
    copy(&built.host, folder);
    copy(&real.ancestors().nth(3).unwrap().join("host"), folder);
    copy(&real, &frameworks);

    let library = frameworks.join(real.file_name().unwrap()).join("libcoreclr.so");
    let mut bytes = fs::read(&library).unwrap();
    let label = bytes.windows(LABEL.len()).position(|window| window == LABEL).unwrap();
    bytes[label + LABEL.len() - 2] = b'0' + claimed;
    fs::write(library, bytes).unwrap();
    Ok(App { host: folder.join("dotnet"), ..built })
}

#[test]
fn an_unknown_version_or_a_failed_self_test_falls_back_to_events_and_says_so() {
    require!(root());
    for (claimed, cause) in [(5, "is not known"), (9, "does not have the expected memory layout")] {
        let folder = tempfile::tempdir().unwrap();
        let mut app =
            Running::ready(&mut require!(on_mislabelled_runtime(folder.path(), claimed)).command([""; 0]));
        assert_eq!(ask(&mut app, "work"), "done");
        let (pid, before) = (app.pid(), diagnostics_runs(app.pid()));

        let (profile, ended) = capture(&mut app, pid, &["--names", "memory"]);
        ended.expect_said(&[cause, "`--names auto` would ask its runtime"]);
        Profile::expect_share(profile.main_thread(), 100.0, |stack| !stack.has("Fragile.Program.Work"));
        assert_eq!(diagnostics_runs(pid), before);

        let (profile, ended) = capture(&mut app, pid, &[]);
        ended.expect_said(&[cause, "is asked for its methods through its diagnostics socket"]);
        expect_named(&profile, cause);

        let limits = [format!("--pid={pid}"), format!("--nofile={}", entries(pid, "fd") + 2)];
        run(Command::new(require!(program("prlimit"))).args(limits)).expect_success();
        capture(&mut app, pid, &[]).1.expect_said(&[cause, "more files"]);
        assert!(app.finish().success());
    }
}

/// The self-test is tried for a second. `Work` is replaced on the stack, which hides `Main` from a walk without methods.
#[test]
fn samples_from_before_a_launched_runtime_is_given_up_keep_their_callers() {
    require!(root());
    let folder = tempfile::tempdir().unwrap();
    let app = require!(on_mislabelled_runtime(folder.path(), 9));
    let mut command = collector(folder.path());
    command.args(["collect", "a", "--frequency", "100", "--"]).args([app.host, app.dll]);
    let mut collecting = Running::ready(&mut command);
    (0..14).for_each(|_| assert_eq!(ask(&mut collecting, "work"), "done"));
    assert!(collecting.finish().success());
    expect_named(&Profile::read(folder.path().join("a.trace.zip")), "launched");
}
