//! The command line of `underpass` and `underpass-lab`.
//!
//! Nothing that [`main`] reaches may refer to [`lab`]. The linker then leaves the lab, the benchmarks
//! and the harness out of the executable that runs as the daemon.

mod commands;
mod exit;
mod handover;
mod json;
pub mod lab;
mod overview;
mod summary;
mod top;

use clap::{FromArgMatches, Subcommand};

use crate::commands::Command;
use crate::exit::Exit;

pub fn main() -> Exit {
    if let Some(run) = Command::parse_run() {
        return run.run();
    }
    if handover::is_wanted() {
        return handover::start();
    }
    let parser = Command::augment_subcommands(clap::Command::new("underpass"));
    let parser = commands::describe(parser.subcommands(handover::listed()));
    match parser
        .try_get_matches()
        .and_then(|words| Command::from_arg_matches(&words))
    {
        Ok(command) => command.run(),
        Err(answer) => Exit::after_parsing(answer),
    }
}
