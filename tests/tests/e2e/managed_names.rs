//! Every managed frame of an unprepared process has its name.

use std::process::Command;

use nix::sys::signal::Signal;
use perfbridge_testkit::dotnet::{App, bundle, self_contained, versions};
use perfbridge_testkit::{Running, require, root};
use perfbridge_tests::{Collecting, Profile, Stack, collector, measure, run, sample_for, signal};
use perfbridge_trace::{Frame, ModuleKind};

#[track_caller]
fn expect_named(profile: &Profile, case: &str) {
    let named = profile.named_managed_callers();
    assert!(named >= 99.0, "{case}: only {named:.2}% of managed callers have a name");
}

#[test]
fn jit_and_precompiled_frames_are_named() {
    require!(root());
    for major in versions() {
        let app = require!(App::build("Shop", major));
        for tiering in [None, Some(("COMPlus_TieredCompilation", "0"))] {
            let running = Running::ready(app.command(["mix"]).envs(tiering));
            let (profile, _) = sample_for(running.pid(), 1200, &[]);
            expect_named(&profile, &format!(".NET {major} with {tiering:?}"));
            assert!(profile.inclusive("Shop!Shop.Checkout.QueryOrders()") > 0.0);
            assert!(profile.inclusive("System.Text.Json!System.Text.Json.JsonSerializer.") > 0.0);
            let runtime = profile.trace.processes.rows()[0].runtime.clone().unwrap();
            assert!(runtime.starts_with(&format!("{major}.")), "{runtime}");
        }
    }
}

#[test]
fn a_reused_address_has_the_right_name_at_each_time() {
    require!(root());
    for major in versions() {
        let running = Running::ready(&mut require!(App::build("Shop", major)).command(["reuse"]));
        let (profile, _) = sample_for(running.pid(), 1000, &[]);
        let in_method = |stack: &&Stack| stack.has("dynamicClass.Red") || stack.has("dynamicClass.Blue");
        Profile::expect_share(profile.stacks.iter().filter(in_method), 100.0, |stack| {
            stack.has("Generated.CallRed") == stack.has("dynamicClass.Red")
                && stack.has("Generated.CallBlue") == stack.has("dynamicClass.Blue")
        });
        let leaves: Vec<_> =
            profile.stacks.iter().filter(in_method).filter_map(|stack| stack.names.last()).collect();
        let unnamed = profile.inclusive("jit!?") + profile.inclusive("[stub]");
        assert!(unnamed * 50.0 < leaves.len() as f64, ".NET {major}: {unnamed} of {} unnamed", leaves.len());
        let methods = std::collections::HashSet::<_>::from_iter(leaves);
        assert!(methods.len() > 20, ".NET {major}: only {} methods were told apart", methods.len());
    }
}

#[test]
fn precompiled_frames_keep_their_names_without_diagnostics() {
    require!(root());
    for major in versions() {
        let mut command = require!(App::build("Shop", major)).command(["mix"]);
        command.env("COMPlus_EnableDiagnostics", "0").env("COMPlus_TieredCompilation", "0");
        let running = Running::ready(&mut command);
        let (profile, ended) = sample_for(running.pid(), 800, &[]);
        ended.expect_said(&["of the JIT frames of dotnet", "DOTNET_EnableDiagnostics is 0"]);

        let trace = &profile.trace;
        let is_precompiled = |frame| matches!(trace.frames[frame], Frame::Address { module, .. } if trace.modules[module].kind == ModuleKind::Managed);
        let callers = profile.stacks.iter().flat_map(|stack| stack.frames.iter().rev().skip(1));
        let precompiled: Vec<_> = callers.filter(|&&frame| is_precompiled(frame)).collect();
        let named = precompiled.iter().filter(|&&&frame| !trace.symbols.locations(frame).is_empty()).count();
        assert!(named > 1000 && named * 100 >= precompiled.len() * 99, "{named} of {}", precompiled.len());
        assert_eq!(
            profile.inclusive("Shop.Checkout"),
            0.0,
            "JIT frames cannot be known, and are never guessed"
        );
    }
}

#[test]
fn perf_maps_and_jitdumps_name_jit_frames_without_a_socket() {
    require!(root());
    let (map, jitdump) = ("3", "2");
    for (major, kind, write_xor_execute) in
        [(8, map, "1"), (8, jitdump, "1"), (8, jitdump, "0"), (10, map, "0"), (10, map, "1")]
    {
        let folder = tempfile::tempdir().unwrap();
        let mut command = require!(App::build("Shop", major)).command(["shapes"]);
        command.env("DOTNET_EnableDiagnostics_IPC", "0").env("DOTNET_PerfMapEnabled", kind);
        command
            .env("DOTNET_EnableWriteXorExecute", write_xor_execute)
            .env("DOTNET_PerfMapJitDumpPath", folder.path());
        let running = Running::ready(&mut command);
        let (profile, _) = sample_for(running.pid(), 1200, &[]);
        let case = format!(".NET {major}, PerfMapEnabled={kind}, W^X={write_xor_execute}");
        expect_named(&profile, &case);
        Profile::expect_share(profile.main_thread(), 90.0, |stack| stack.has("Shop!Shop.Shapes.Round()"));
        // These have no frame pointer, so their callers are found only by reading their prologs.
        let tiny =
            profile.main_thread().filter(|stack| stack.has("Shapes.Middle") || stack.has("Shapes.Inner"));
        Profile::expect_share(tiny, 99.0, |stack| {
            stack.has_chain(&["Shapes.TinyCalls", "Shapes.Outer", "Shapes.Middle"])
        });
    }
}

#[test]
fn self_contained_and_single_file_apps_are_named_like_any_other() {
    require!(root());
    let (folder, single_file) = (require!(self_contained("Shop")), require!(bundle("Shop")));
    for (program, write_xor_execute) in [(&folder, "1"), (&single_file, "1"), (&single_file, "0")] {
        let mut command = Command::new(program);
        let running =
            Running::ready(command.arg("mix").env("DOTNET_EnableWriteXorExecute", write_xor_execute));
        let (profile, _) = sample_for(running.pid(), 1000, &[]);
        expect_named(&profile, &format!("{}, W^X={write_xor_execute}", program.display()));
        assert!(profile.inclusive("Shop!Shop.Checkout.Round()") > 0.0);
    }
}

#[test]
fn no_name_holds_an_address() {
    require!(root());
    for major in versions() {
        let measured = measure(&mut require!(App::build("Shop", major)).command(["regex", "0.5"]), &[]);
        assert!(measured.profile.inclusive("dynamicClass.") > 0.0, ".NET {major}");
        assert_eq!(measured.profile.inclusive("pMT"), 0.0, ".NET {major}");
    }
}

#[test]
fn names_may_be_in_any_script() {
    require!(root());
    for major in versions() {
        let measured = measure(&mut require!(App::build("Shop", major)).command(["shares", "0.5"]), &[]);
        assert!(measured.profile.inclusive("Shop!Shop.Shares.Größe計算()") > 0.0, ".NET {major}");
    }
}

#[test]
fn a_launched_program_that_lives_200_ms_is_named() {
    require!(root());
    for major in versions().into_iter().filter(|&major| major >= 6) {
        let app = require!(App::build("Shop", major));
        let folder = tempfile::tempdir().unwrap();
        // As the child of a shell, so that it is not the command itself.
        let mut command = collector(folder.path());
        command.args(["collect", "short", "--", "sh", "-c", r#""$0" "$1" shares 0.2; exit 7"#]);
        let ended = run(command.arg(&app.host).arg(&app.dll).env("TMPDIR", folder.path())).expect_success();
        ended.expect_said(&["The command exited with status 7."]);
        assert!(ended.stdout.starts_with("ready\n"), "the command keeps standard output");

        let profile = Profile::read(folder.path().join("short.trace.zip"));
        expect_named(&profile, &format!(".NET {major}"));
        assert!(profile.inclusive("Shop!Shop.Shares.Spin(int32)") > 0.0);
        assert!(
            profile.inclusive("libhostfxr.so!") > profile.inclusive("Shop.Program.Main"),
            "start-up is there"
        );
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1, "only the archive is left");
    }
}

#[test]
fn a_launched_program_is_named_by_later_captures_too() {
    require!(root());
    for major in versions().into_iter().filter(|&major| major >= 6) {
        let (app, folder) = (require!(App::build("Shop", major)), tempfile::tempdir().unwrap());
        let mut command = collector(folder.path());
        command.args(["collect", "a", "--duration", "1", "--repeat", "2", "--", "sh", "-c"]);
        command.arg(r#"echo $$; exec "$0" "$1" shares 30"#).args([&app.host, &app.dll]);
        let ended = Collecting::spawn(&mut command).wait().expect_success();
        signal(ended.stdout.lines().next().unwrap().parse().unwrap(), Signal::SIGKILL);
        expect_named(&Profile::read(folder.path().join("a-2.trace.zip")), &format!(".NET {major}"));
    }
}

#[test]
fn a_runtime_that_was_told_to_list_nothing_is_told_of() {
    require!(root());
    let mut command = require!(App::build("Shop", 10)).command(["shares"]);
    let app = Running::ready(command.env("DOTNET_EventPipeRundown", "0"));
    sample_for(app.pid(), 200, &[]).1.expect_said(&["without DOTNET_EventPipeRundown=0"]);
}
