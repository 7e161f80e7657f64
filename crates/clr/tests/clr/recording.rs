//! Has a real runtime write a stream.

use std::process::Command;

use perfbridge_clr::nettrace::Parser;
use perfbridge_clr::{Event, Subscription, Topic, read_nettrace};
use perfbridge_testkit::Missing;
use perfbridge_testkit::dotnet::{App, with_event_pipe};
use perfbridge_trace::{Trace, ViewKind};

pub(crate) struct Recording {
    pub(crate) stream: Vec<u8>,
    /// What the app printed.
    pub(crate) output: String,
}

impl Recording {
    /// Runs `tests/apps/APP` on .NET `major` with the comma-separated `providers` on.
    pub(crate) fn of(app: &str, major: u32, arguments: &[&str], providers: &str) -> Result<Self, Missing> {
        Ok(Self::run(&mut App::build(app, major)?.command(arguments), providers))
    }

    pub(crate) fn run(command: &mut Command, providers: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.nettrace");
        let run = with_event_pipe(command, providers, &path).output().unwrap();
        assert!(run.status.success(), "{run:?}");
        Self { stream: std::fs::read(path).unwrap(), output: String::from_utf8(run.stdout).unwrap() }
    }

    pub(crate) fn replay(&self, each: impl FnMut(&Event<'_>)) -> Parser {
        let parser = Parser::read_all(&self.stream, each).unwrap();
        assert!(parser.is_finished());
        parser
    }

    pub(crate) fn trace(&self) -> Trace {
        let trace = read_nettrace(&self.stream[..]).unwrap();
        trace.validate().unwrap();
        trace
    }

    /// What the app measured itself.
    pub(crate) fn answer(&self, name: &str) -> u64 {
        let answers: serde_json::Value = serde_json::from_str(self.output.lines().last().unwrap()).unwrap();
        answers[name].as_u64().unwrap()
    }
}

/// The providers that `topics` ask for.
pub(crate) fn providers(topics: &[Topic]) -> String {
    let merged = Subscription::merge(topics.iter().flat_map(|topic| topic.subscriptions()));
    merged.iter().map(Subscription::to_string).collect::<Vec<_>>().join(",")
}

/// The weight and the frames, leaf first, of each sample of a view.
pub(crate) fn stacks(trace: &Trace, view: &ViewKind) -> Vec<(u64, Vec<String>)> {
    let names =
        |stack| trace.stacks.walk(stack).map(|frame| trace.namings(frame).next().unwrap().to_string());
    let samples = trace.view(view).unwrap().samples.iter();
    samples.map(|sample| (sample.weight.try_into().unwrap(), names(sample.stack).collect())).collect()
}

#[track_caller]
pub(crate) fn assert_within(percent: u64, found: u64, expected: u64) {
    assert!(found.abs_diff(expected) * 100 <= expected * percent, "{found} is not {expected} ± {percent}%");
}
