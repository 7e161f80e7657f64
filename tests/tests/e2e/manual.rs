//! Every command has examples, and the examples in the help and the docs are spelled as the programs read them.

use std::fs;
use std::path::Path;
use std::process::Command;

use perfbridge_testkit::repository;
use perfbridge_tests::{collector, converter, run};

const PROGRAMS: [&str; 2] = ["collector", "converter"];

fn program(name: &str) -> Command {
    if name == "collector" { collector(Path::new("/")) } else { converter(Path::new("/")) }
}

/// Checks the call in a line of shell, if there is one, without running it: flags are read until `--help`.
fn is_valid_call(line: &str) -> bool {
    let words = shlex::split(line).unwrap_or_default();
    let mut words = words.iter().map(|word| word.trim_start_matches("./"));
    let Some(name) = words.find(|word| PROGRAMS.contains(word)) else { return false };
    let arguments = words.take_while(|word| !["--", "|", ">", "&", "&&"].contains(word));
    let ended = run(program(name).args(arguments).arg("--help"));
    assert!(ended.status.success(), "{line}\n{}", ended.stderr);
    true
}

#[test]
fn every_command_has_a_version_and_valid_examples() {
    for name in PROGRAMS {
        let ask = |words: &[&str], flag| run(program(name).args(words).arg(flag)).expect_success().stdout;
        assert_eq!(ask(&[], "--version"), format!("{name} {}\n", env!("CARGO_PKG_VERSION")));

        let overview = ask(&[], "--help");
        let list =
            overview.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
        let commands = list.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let commands: Vec<_> = commands.filter(|command| !["", "help"].contains(command)).collect();
        assert!(commands.contains(&"view"), "{overview}");

        for words in commands.chunks(1).chain([&[][..]]) {
            assert!(ask(words, "--version").contains(env!("CARGO_PKG_VERSION")));
            let help = ask(words, "--help");
            let examples = help.lines().skip_while(|line| *line != "Examples:").skip(1);
            let examples: Vec<_> = examples.take_while(|line| !line.is_empty()).collect();
            assert!(!examples.is_empty() && examples.into_iter().all(is_valid_call), "{help}");
        }
    }
}

#[test]
fn the_commands_in_the_docs_are_valid() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut calls = 0;
    for page in pages.filter(|path| path.is_file()).chain([repository().join("README.md")]) {
        let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
        let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        let is_ours =
            |line: &&str| !["cargo ", "ln ", "scripts/"].iter().any(|other| line.starts_with(other));
        calls += blocks.flat_map(str::lines).filter(is_ours).filter(|line| is_valid_call(line)).count();
    }
    assert!(calls > 30, "only {calls} commands were found");
}
