//! The `underpass` command.

mod commands;
mod exit;
mod json;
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
