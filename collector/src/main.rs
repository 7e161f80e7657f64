//! The `collector` program.

fn main() -> std::process::ExitCode {
    collector::main()
}
