//! Each way to install gives programs that work away from the checkout, and that explain themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use perfbridge_testkit::dotnet::App;
use perfbridge_testkit::{Running, program, repository, require, root};
use perfbridge_tests::{Collecting, Docker, Profile, collector_path, converter_path, run, wait_for_cpu_time};
use serde_json::Value;

fn output(command: &mut Command) -> String {
    run(command).expect_success().stdout
}

/// Collects from a running app, converts and reports, with the programs in `bin` and an empty environment.
fn expect_main_job(bin: &Path, shop: &App) {
    let folder = tempfile::tempdir().unwrap();
    let installed = |line: &str| {
        let mut words = line.split(' ');
        let mut command = Command::new(bin.join(words.next().unwrap()));
        command.args(words).env_clear().current_dir(&folder);
        command
    };
    let app = Running::ready(&mut shop.command(["shares", "600"]));
    let collecting =
        Collecting::start(&mut installed(&format!("collector collect shop --pid {}", app.pid())));
    wait_for_cpu_time(app.pid(), 500);
    collecting.stop();
    drop(app);

    output(&mut installed("converter convert shop.trace.zip"));
    let report = output(&mut installed("converter report shop.perfView.xml.zip --json"));
    let report: Value = serde_json::from_str(&report).unwrap();
    let is_main = |row: &&Value| row["name"].as_str().unwrap().starts_with("Shop!Shop.Program.Main(");
    let main = report["rows"].as_array().unwrap().iter().find(is_main);
    assert!(main.is_some_and(|row| row["inclusive"].as_f64() > Some(250.0)), "{report}");
}

/// Looks at what is beside the programs in `prefix`, as its readers would.
fn expect_documents(prefix: &Path) {
    let man = |page: &str| {
        let mut command = Command::new("man");
        let ended = run(command.arg("--warnings").arg("-M").arg(prefix.join("share/man")).arg(page));
        assert_eq!(ended.stderr, "", "{page}");
        ended.expect_success().stdout
    };
    assert!(man("collector").contains("collector-doctor(1)"));
    assert!(man("collector-collect").contains("--duration"));
    assert!(man("converter-diff").contains("converter diff before.trace.zip after.trace.zip\n"));

    for (line, expected) in
        [("collector collect --dur", "--duration"), ("converter diff --norm", "--normalize")]
    {
        let script = r#"source "share/bash-completion/completions/$1"; COMP_WORDS=("$@"); COMP_CWORD=2
            "_$1" "$1" "$3" "$2"; printf %s "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        assert_eq!(
            output(bash.current_dir(prefix).args(["-c", script, "-"]).args(line.split(' '))),
            expected
        );
    }

    let fish = fs::read_to_string(prefix.join("share/fish/vendor_completions.d/collector.fish")).unwrap();
    assert!(fish.contains("doctor") && !fish.contains("relay"), "hidden commands are offered");

    let document = |name: &str| fs::read_to_string(prefix.join("share/doc/perfbridge").join(name)).unwrap();
    assert!(document("LICENSE").starts_with("MIT License"));
    assert!(document("docs/getting-started.md").contains("## Install"));
    let notices = document("NOTICES");
    for phrase in [
        "COMMON DEVELOPMENT AND DISTRIBUTION LICENSE",
        "github.com/jonhoo/inferno",
        "GNU LESSER GENERAL PUBLIC LICENSE",
        "LICENSE-BoringSSL",
        "LICENSE-WHATWG",
        "\nzlib-rs ",
    ] {
        assert!(notices.contains(phrase), "the notices lack '{phrase}'");
    }
    assert!(!notices.contains("\nproptest "), "the notices list what only tests use");
}

fn expect_installed(prefix: &Path, shop: &App) {
    expect_main_job(&prefix.join("bin"), shop);
    expect_documents(prefix);
    assert!(output(Command::new(prefix.join("bin/perfbridge-sidecar")).arg("--help")).contains("CONTAINER"));
}

/// The tarball and the `.deb`, of the programs that the other tests run.
fn package(folder: &Path) -> [PathBuf; 2] {
    let dist = collector_path().parent().unwrap();
    assert_eq!(converter_path().parent(), Some(dist));
    let mut script = Command::new(repository().join("scripts/package.sh"));
    let paths = output(script.arg(folder).env("PERFBRIDGE_DIST", dist));
    paths.lines().map(PathBuf::from).collect::<Vec<_>>().try_into().unwrap()
}

/// dpkg on a root of its own, whose database has this machine's C libraries for `Depends` to be checked against.
fn private_dpkg(root: &Path) -> impl Fn() -> Command {
    let database = root.join("var/lib/dpkg");
    fs::create_dir_all(&database).unwrap();
    let libraries = output(Command::new("dpkg-query").args(["--status", "libc6", "libgcc-s1"]));
    fs::write(database.join("status"), libraries).unwrap();
    move || {
        let mut dpkg = Command::new("dpkg");
        dpkg.arg("--root").arg(root).args(["--log=/dev/null", "--path-include=*"]);
        dpkg
    }
}

/// `scripts/test-cargo-install.sh` runs this on what `cargo install` made.
#[test]
fn the_programs_alone_run_the_main_job() {
    require!(root());
    let (shop, bin) = (require!(App::build("Shop", 10)), tempfile::tempdir().unwrap());
    for program in [collector_path(), converter_path()] {
        fs::copy(program, bin.path().join(program.file_name().unwrap())).unwrap();
    }
    expect_main_job(bin.path(), &shop);
    output(Command::new(repository().join("scripts/check-converter.sh")).arg(bin.path().join("converter")));
}

/// One test, since packing takes longer than all that is checked.
#[test]
fn the_tarball_and_the_deb_run_the_main_job() {
    require!(root());
    require!(["dpkg-deb", "jq", "man", "objdump"].into_iter().try_for_each(|name| program(name).map(drop)));
    let (shop, folder) = (require!(App::build("Shop", 10)), tempfile::tempdir().unwrap());
    let [tarball, deb] = package(folder.path());

    let prefix = folder.path().join("my programs");
    fs::create_dir(&prefix).unwrap();
    output(Command::new("tar").arg("-xzf").arg(tarball).arg("--strip-components=1").current_dir(&prefix));
    expect_installed(&prefix, &shop);

    let system = folder.path().join("system");
    let dpkg = private_dpkg(&system);
    output(dpkg().arg("--install").arg(deb));
    expect_installed(&system.join("usr"), &shop);
    assert_eq!(output(dpkg().args(["--verify", "perfbridge"])), "");
    output(dpkg().args(["--purge", "perfbridge"]));
    assert!(!system.join("usr").exists());

    expect_sidecar(&prefix, require!(Docker::get()));
}

/// The installed script builds its image from the installed collector.
fn expect_sidecar(prefix: &Path, engine: &Docker) {
    let (app, folder) = (engine.app(&[], &["shares"]), tempfile::tempdir().unwrap());
    let mut sidecar = Command::new(prefix.join("bin/perfbridge-sidecar"));
    let collecting = Collecting::start(sidecar.args([&app.name, "shop"]).current_dir(&folder));
    wait_for_cpu_time(app.pid(), 500);
    collecting.end(Signal::SIGTERM).expect_success();
    assert!(Profile::read(folder.path().join("shop.trace.zip")).total() > 250.0);
}
