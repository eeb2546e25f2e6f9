//! The `underpass` command.

mod commands;
mod exit;
mod json;
mod math;
mod overview;
mod summary;
mod top;

use std::env;
use std::process::{self, ExitCode};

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

/// The kernel puts the words of its command line that it does not know before init's own arguments.
fn is_guest_init() -> bool {
    let last = env::args_os().next_back();
    process::id() == 1 && last.is_some_and(|word| word == underpass_lab::guest::SUBCOMMAND)
}

fn main() -> ExitCode {
    if is_guest_init() {
        return Command::VmInit.run().into();
    }
    let parsed = Command::parse_run().map_or_else(|| Cli::try_parse().map(|cli| cli.command), Ok);
    let exit = match parsed {
        Ok(command) => command.run(),
        // clap's own status for bad usage is 2, which a wrapped command could also give.
        Err(usage) if usage.use_stderr() => {
            let _ = usage.print();
            Exit::Failure
        }
        Err(help) => Exit::after_writing(help.print()),
    };
    exit.into()
}
