//! Containers on the real Docker engine, from images that are made of local files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use perfbridge_testkit::{Missing, dotnet, program, repository, root};
use tempfile::TempDir;

use crate::{Ended, collector_path, run, wait_until};

/// Statics are never dropped, so this removes what bears the run's name once its input ends with the tests.
const JANITOR: &str = r#"read -r _
docker ps --all --quiet --filter "name=$0" | xargs -r docker rm --force
docker rmi "$0-app" "$0-collector""#;

/// The engine, with the images that every test shares.
#[derive(Debug)]
pub struct Docker {
    /// The `Shop` app, as pid 1 of uid 1654, without a shell.
    pub app_image: String,
    /// What `docker/Dockerfile` makes.
    pub collector_image: String,
    run_name: String,
    _janitor: Child,
}

/// Runs the Docker client, and fails the test if that fails.
#[track_caller]
pub fn docker(arguments: &[&str]) -> Ended {
    run(Command::new("docker").args(arguments)).expect_success()
}

/// A folder that a container's user may write in too.
pub fn shared_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
    folder
}

/// The flag that mounts `source` at `target`.
pub fn volume(source: impl AsRef<Path>, target: &str) -> String {
    format!("--volume={}:{target}", source.as_ref().display())
}

impl Docker {
    /// The first call builds the images.
    pub fn get() -> Result<&'static Self, Missing> {
        static DOCKER: OnceLock<Docker> = OnceLock::new();
        if let Some(docker) = DOCKER.get() {
            return Ok(docker);
        }
        root()?;
        dotnet::installation(10)?;
        if !run(Command::new(program("docker")?).arg("version")).status.success() {
            return Err(Missing("the Docker engine does not answer".into()));
        }
        Ok(DOCKER.get_or_init(Self::build))
    }

    fn build() -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let run_name = format!("perfbridge-test-{}-{now}", std::process::id());
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, &run_name]).process_group(0);
        let janitor =
            janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

        let [app_image, collector_image] = ["app", "collector"].map(|role| format!("{run_name}-{role}"));
        run(Command::new(repository().join("scripts/build-app-image.sh")).args(["Shop", &app_image]))
            .expect_success();
        let mut build = Command::new("docker");
        build
            .args(["build", "--tag", &collector_image, "--file"])
            .arg(repository().join("docker/Dockerfile"));
        run(build.arg(collector_path().ancestors().nth(2).unwrap())).expect_success();
        Self { app_image, collector_image, run_name, _janitor: janitor }
    }

    /// A name that no other container has.
    pub fn new_name(&self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        format!("{}-{}", self.run_name, COUNT.fetch_add(1, Ordering::Relaxed))
    }

    /// `docker run` with `flags`, still without an image. The container goes when the first value is dropped.
    pub fn run(&self, flags: &[&str]) -> (Container, Command) {
        let container = Container { name: self.new_name() };
        let mut command = Command::new("docker");
        command.args(["run", "--network=none", "--name", &container.name]).args(flags);
        (container, command)
    }

    /// Starts the app with `arguments`, and waits until it is ready.
    pub fn app(&self, flags: &[&str], arguments: &[&str]) -> Container {
        let (container, mut command) = self.run(flags);
        run(command.args(["--detach", &self.app_image]).args(arguments)).expect_success();
        container.wait_for_output("ready");
        container
    }

    /// The collector's image beside `app`, with `out` as its working folder, still without arguments.
    pub fn sidecar(&self, app: &Container, out: &Path, flags: &[&str]) -> (Container, Command) {
        let (container, mut command) = self.run(flags);
        command.args([&format!("--pid=container:{}", app.name), &volume(out, "/out"), &self.collector_image]);
        (container, command)
    }
}

/// A container of the test's own, removed when dropped.
#[derive(Debug)]
pub struct Container {
    /// Its name.
    pub name: String,
}

impl Container {
    fn fact(&self, field: &str) -> String {
        docker(&["inspect", "--format", field, &self.name]).stdout.trim().to_owned()
    }

    /// The engine's id for it.
    pub fn id(&self) -> String {
        self.fact("{{.Id}}")
    }

    /// The host's pid for its first process.
    pub fn pid(&self) -> u32 {
        self.fact("{{.State.Pid}}").parse().unwrap()
    }

    /// Where the host sees its file `path`.
    pub fn file(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.pid()).into()
    }

    /// Waits until it has printed `text`, on either stream.
    pub fn wait_for_output(&self, text: &str) {
        wait_until(&format!("{} prints '{text}'", self.name), || {
            let is_running = self.fact("{{.State.Running}}") == "true";
            let Ended { stdout, stderr, .. } = docker(&["logs", &self.name]);
            let has_printed = stdout.contains(text) || stderr.contains(text);
            assert!(has_printed || is_running, "{} ended with:\n{stdout}{stderr}", self.name);
            has_printed
        });
    }

    /// `docker stop`, with time enough for a loaded machine.
    pub fn stop(&self) {
        docker(&["stop", "-t", "120", &self.name]);
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        run(Command::new("docker").args(["rm", "--force", &self.name]));
    }
}
