//! The subcommands that `underpass` leaves to a second executable.

fn main() -> std::process::ExitCode {
    underpass_cli::lab::main().into()
}
