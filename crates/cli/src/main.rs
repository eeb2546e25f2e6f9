//! The `underpass` command.

mod math;

fn main() -> std::process::ExitCode {
    underpass_cli::main().into()
}
