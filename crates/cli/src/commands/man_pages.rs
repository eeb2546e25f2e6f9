//! `underpass man-pages`: writes a page for each subcommand, for the package.

use std::path::PathBuf;

use clap::CommandFactory;

use crate::Cli;
use crate::exit::Exit;

const MANUAL: &str = "The manual is in /usr/share/doc/underpass. Start with operating.md.";

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(args: Args) -> Exit {
    let command = Cli::command().after_long_help(MANUAL);
    match clap_mangen::generate_to(command, args.folder) {
        Ok(()) => Exit::Success,
        Err(error) => Exit::Failure.because(format_args!("cannot write the pages: {error}")),
    }
}
