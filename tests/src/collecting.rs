//! A collector that runs beside its test.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use perfbridge_testkit::PATIENCE;

/// Waits for `condition`, and fails the test if it never comes true.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Signals one process that the test started.
pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

/// The processes that `pid` has started.
pub fn children_of(pid: u32) -> Vec<u32> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let lists = tasks.flat_map(|task| std::fs::read_to_string(task.unwrap().path().join("children")));
    lists.collect::<String>().split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// The names in `folder`, in order.
pub fn files_in(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Ended {
    /// Its status.
    pub status: ExitStatus,
    /// Its results.
    pub stdout: String,
    /// Its messages.
    pub stderr: String,
}

impl Ended {
    /// Fails the test unless the status is 0.
    #[track_caller]
    pub fn expect_success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Fails the test unless the status is 1, with one error that holds each of `phrases`.
    #[track_caller]
    pub fn expect_error(self, phrases: &[&str]) {
        assert_eq!(self.status.code(), Some(1), "{}", self.stderr);
        assert_eq!(
            self.stderr.lines().filter(|line| line.starts_with("error: ")).count(),
            1,
            "{}",
            self.stderr
        );
        self.expect_said(phrases);
    }

    /// Fails the test unless its messages hold each of `phrases`.
    #[track_caller]
    pub fn expect_said(&self, phrases: &[&str]) {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "'{phrase}' is not in:\n{}", self.stderr);
        }
    }
}

/// A started collector, killed when dropped.
#[derive(Debug)]
pub struct Collecting {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Collecting {
    /// Starts `command`, without waiting.
    pub fn spawn(command: &mut Command) -> Self {
        // Tests that run in the background ignore SIGINT, and so would their children. A handler is not inherited.
        static CATCH: Once = Once::new();
        CATCH.call_once(|| {
            signal_hook::flag::register_conditional_default(Signal::SIGINT as i32, Arc::new(true.into()))
                .unwrap();
        });
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// Starts `command`, and waits until it samples.
    pub fn start(command: &mut Command) -> Self {
        let mut collecting = Self::spawn(command);
        wait_until("the collector samples", || {
            let has_exited = collecting.child.try_wait().unwrap().is_some();
            let said = text(&collecting.stderr);
            assert!(!has_exited || said.contains("Sampling "), "the collector never sampled:\n{said}");
            said.contains("Sampling ")
        });
        collecting
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it has printed on standard output so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// What it has said so far.
    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// Waits for it to end by itself.
    pub fn wait(mut self) -> Ended {
        wait_until("the collector exits", || self.child.try_wait().unwrap().is_some());
        Ended { status: self.child.wait().unwrap(), stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }

    /// Sends it `how`, and waits for it to end.
    pub fn end(self, how: Signal) -> Ended {
        signal(self.pid(), how);
        self.wait()
    }

    /// Presses Ctrl+C, and expects an archive.
    #[track_caller]
    pub fn stop(self) -> Ended {
        self.end(Signal::SIGINT).expect_success()
    }
}

impl Drop for Collecting {
    fn drop(&mut self) {
        // Both fail only if it has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
