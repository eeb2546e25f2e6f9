//! `underpass-lab`: the subcommands that need the lab, the benchmarks, or the whole command line.

mod bench;
mod completions;
mod man_pages;
mod vm;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process;

use clap::{FromArgMatches, Subcommand};

use crate::commands;
use crate::exit::Exit;
use crate::handover;

#[derive(Subcommand)]
enum Command {
    #[command(about = handover::BENCH)]
    Bench(bench::Args),
    #[command(about = handover::VM)]
    Vm(vm::Args),
    #[command(about = handover::COMPLETIONS)]
    Completions(completions::Args),
    #[command(hide = true)]
    ManPages(man_pages::Args),
}

/// Gives `run` a path of `underpass` that stays valid if the file is replaced meanwhile.
fn with_underpass(run: impl FnOnce(PathBuf) -> Exit) -> Exit {
    let path = handover::companion("underpass");
    match File::open(&path) {
        Ok(file) => run(format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd()).into()),
        Err(error) => Exit::Failure.because(format_args!("cannot open {path:?}: {error}")),
    }
}

pub fn main() -> Exit {
    if handover::is_guest_init() {
        let Err(error) = underpass_lab::guest::init();
        return Exit::Failure.because(error);
    }
    let others = commands::Command::augment_subcommands(clap::Command::new("underpass"));
    let all = commands::describe(Command::augment_subcommands(others));
    let words = all.clone().try_get_matches();
    match words.and_then(|words| Command::from_arg_matches(&words)) {
        Ok(Command::Bench(args)) => with_underpass(|path| bench::run(args, path)),
        Ok(Command::Vm(args)) => with_underpass(|path| vm::run(args, path)),
        Ok(Command::Completions(args)) => completions::run(args, &all),
        Ok(Command::ManPages(args)) => man_pages::run(args, all),
        Err(answer) => Exit::after_parsing(answer),
    }
}
