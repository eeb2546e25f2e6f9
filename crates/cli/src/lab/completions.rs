//! `underpass completions`: prints a shell's completion script.

use std::io::{self, Write};

use clap_complete::Shell;

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, all: &clap::Command) -> Exit {
    // The generator would offer the hidden subcommands too, and panics if it cannot write.
    let shown = all.get_subcommands().filter(|one| !one.is_hide_set());
    let command = clap::Command::new("underpass").version(env!("CARGO_PKG_VERSION"));
    let mut command = command.subcommands(shown.cloned());
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "underpass", &mut script);
    Exit::after_writing(io::stdout().write_all(&script))
}
