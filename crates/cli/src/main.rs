//! The `underpass` command.

mod commands;
mod exit;
mod json;
mod overview;
mod summary;
mod top;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::exit::Exit;

/// Speeds up programs that make many system calls
#[derive(Parser)]
#[command(name = "underpass", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let exit = match Cli::try_parse() {
        Ok(cli) => cli.command.run(),
        // clap's own status for bad usage is 2, which a wrapped command could also give.
        Err(error) => match error.print() {
            Ok(()) if !error.use_stderr() => Exit::Success,
            _ => Exit::Failure,
        },
    };
    exit.into()
}
