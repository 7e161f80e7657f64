//! Has a real runtime write a stream.

use perfbridge_clr::Event;
use perfbridge_clr::nettrace::Parser;
use perfbridge_testkit::Missing;
use perfbridge_testkit::dotnet::App;

pub(crate) struct Recording {
    pub(crate) stream: Vec<u8>,
    /// What the app printed.
    pub(crate) output: String,
}

impl Recording {
    /// Runs `tests/apps/APP` on .NET `major` with the comma-separated `providers` on.
    pub(crate) fn of(app: &str, major: u32, arguments: &[&str], providers: &str) -> Result<Self, Missing> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.nettrace");
        let run = (App::build(app, major)?.command(arguments))
            .env("COMPlus_EnableEventPipe", "1")
            .env("COMPlus_EventPipeConfig", providers)
            .env("COMPlus_EventPipeOutputPath", &path)
            .output()
            .unwrap();
        assert!(run.status.success(), "{run:?}");
        Ok(Self { stream: std::fs::read(path).unwrap(), output: String::from_utf8(run.stdout).unwrap() })
    }

    pub(crate) fn replay(&self, each: impl FnMut(&Event<'_>)) -> Parser {
        let mut parser = Parser::default();
        parser.feed(&self.stream, each).unwrap();
        assert!(parser.is_finished());
        parser
    }
}
