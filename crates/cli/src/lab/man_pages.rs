//! `underpass man-pages`: writes a page for each subcommand, for the package.

use std::path::PathBuf;

use crate::exit::Exit;

const MANUAL: &str = "The manual is in /usr/share/doc/underpass. Start with operating.md.";

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(args: Args, all: clap::Command) -> Exit {
    let command = all.after_long_help(MANUAL);
    match clap_mangen::generate_to(command, args.folder) {
        Ok(()) => Exit::Success,
        Err(error) => Exit::Failure.because(format_args!("cannot write the pages: {error}")),
    }
}
