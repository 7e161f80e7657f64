//! `scripts/sidecar.sh` and the Compose example, run as their documentation says.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use perfbridge_testkit::{Missing, program, repository, require};
use perfbridge_tests::{Collecting, Container, Docker, Profile, docker, run, wait_for_cpu_time};

use super::{app_process, expect_shares_named};

fn sidecar_script(engine: &Docker, folder: &Path) -> Command {
    let mut command = Command::new(repository().join("scripts/sidecar.sh"));
    command.current_dir(folder).env("PERFBRIDGE_IMAGE", &engine.collector_image).process_group(0);
    command.env("SUDO_UID", "4321").env("SUDO_GID", "4321");
    command
}

#[test]
fn the_script_explains_its_grants_and_stops_on_ctrl_c() {
    let engine = require!(Docker::get());
    let (app, out) = (engine.app(&[], &["shares"]), tempfile::tempdir().unwrap());
    let collecting = Collecting::start(sidecar_script(engine, out.path()).arg(&app.name));
    wait_for_cpu_time(app.pid(), 500);
    killpg(Pid::from_raw(collecting.pid().cast_signed()), Signal::SIGINT).unwrap();
    let ended = collecting.wait().expect_success();
    ended.expect_said(&["SYS_ADMIN     to", "SYS_PTRACE    to", "Trace saved to"]);
    assert!(!ended.stderr.contains("no name"), "{}", ended.stderr);

    let archive = out.path().join(format!("{}.trace.zip", app.name));
    assert_eq!(fs::metadata(&archive).unwrap().uid(), 4321);
    let profile = Profile::read(archive);
    expect_shares_named(&profile);
    assert_eq!(app_process(&profile).container.as_ref().unwrap().name.as_ref(), Some(&app.name));

    run(sidecar_script(engine, out.path()).arg(engine.new_name())).expect_error(&["docker ps"]);
}

#[test]
fn the_script_recovers_when_docker_kills_the_app() {
    let engine = require!(Docker::get());
    let (app, out) = (engine.app(&[], &["shares"]), tempfile::tempdir().unwrap());
    let folder = out.path().join("odd, \"name\": here");
    fs::create_dir(&folder).unwrap();
    let mut command = sidecar_script(engine, out.path());
    let collecting =
        Collecting::start(command.arg(&app.name).arg(folder.join("crash")).arg("--frequency=500"));
    wait_for_cpu_time(app.pid(), 2000);
    docker(&["kill", &app.name]);
    collecting.wait().expect_success().expect_said(&["Recovering", "Trace saved to crash.trace.zip"]);

    let profile = Profile::read(folder.join("crash.trace.zip"));
    expect_shares_named(&profile);
    assert!(profile.inclusive("libc.so.6!__libc_start_main") >= 1000.0, "{} ms", profile.total());
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

fn compose() -> Result<Command, Missing> {
    let has_plugin = run(Command::new("docker").args(["compose", "version"])).status.success();
    let mut command = Command::new(program(if has_plugin { "docker" } else { "docker-compose" })?);
    command.args(has_plugin.then_some("compose"));
    Ok(command)
}

#[test]
fn the_compose_example_leaves_an_archive() {
    let engine = require!(Docker::get());
    require!(compose());
    let (project, out) = (engine.new_name(), tempfile::tempdir().unwrap());
    let compose = |arguments: &[&str]| {
        let mut command = compose().unwrap();
        command.args(["--project-name", &project, "--file"]).arg(repository().join("docker/compose.yaml"));
        command.env("APP_IMAGE", &engine.app_image).env("PERFBRIDGE_IMAGE", &engine.collector_image);
        run(command.env("PERFBRIDGE_OUT", out.path()).args(arguments)).expect_success().stdout
    };
    compose(&["up", "--detach"]);
    let [app, sidecar] = ["app", "collector"].map(|service| {
        let filter = format!("name={project}[-_]{service}");
        Container { name: docker(&["ps", "--all", "--quiet", "--filter", &filter]).stdout.trim().to_owned() }
    });
    sidecar.wait_for_output("Sampling ");
    app.wait_for_output("ready");
    wait_for_cpu_time(app.pid(), 1000);
    compose(&["down"]);

    let profile = Profile::read(out.path().join("app.trace.zip"));
    assert!(profile.inclusive("Shop!Shop.Checkout.Round()") > 100.0);
}
