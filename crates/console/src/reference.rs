//! Shell completions and man pages, made from a program's own command line.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

/// The commands with which a program describes itself.
#[derive(Debug, clap::Subcommand)]
pub enum Reference {
    /// Print the script that completes this program's commands and flags in a shell
    #[command(after_help = "Examples:
  collector completions bash > ~/.local/share/bash-completion/completions/collector
  converter completions fish > ~/.config/fish/completions/converter.fish
  converter completions powershell | Out-String | Invoke-Expression")]
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
    /// Write a man page for this program, and one for each of its commands
    #[command(after_help = "Examples:
  collector man-pages ~/.local/share/man/man1
  converter man-pages ~/.local/share/man/man1")]
    ManPages {
        /// The folder for the pages, made if it is missing
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Reference {
    /// Describes `program`.
    pub fn write(self, program: Command) -> Result<()> {
        match self {
            Self::Completions { shell } => crate::print(|out| out.write_all(&completions(&program, shell))),
            Self::ManPages { folder } => write_pages(program, &folder)
                .with_context(|| format!("cannot write man pages in {}", folder.display())),
        }
    }
}

/// In memory, because the generator panics at a closed pipe.
fn completions(program: &Command, shell: Shell) -> Vec<u8> {
    let name: &str = program.get_name().to_owned().leak();
    // The generator would offer hidden commands too.
    let mut shown =
        Command::new(name).version(env!("CARGO_PKG_VERSION")).subcommands(visible(program).cloned());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, name, &mut script);
    script
}

fn visible(program: &Command) -> impl Iterator<Item = &Command> {
    program.get_subcommands().filter(|command| !command.is_hide_set())
}

fn write_pages(program: Command, folder: &Path) -> io::Result<()> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let source = format!("perfbridge {}", program.get_version().unwrap_or_default());
    fs::create_dir_all(folder)?;
    for command in visible(&program).chain([&program]) {
        // The generator would run the examples together into one paragraph.
        let page = Man::new(command.clone().after_help(None)).source(&source);
        let mut text = Vec::new();
        page.render(&mut text)?;
        examples(command).to_writer(&mut text)?;
        fs::write(folder.join(page.get_filename()), text)?;
    }
    Ok(())
}

fn examples(command: &Command) -> Roff {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in text.lines().filter(|line| *line != "Examples:") {
        section.text([roman(line.trim_start())]);
    }
    section.control("fi", []);
    section
}
