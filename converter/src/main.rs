//! The `converter` program.

fn main() -> std::process::ExitCode {
    converter::main()
}
