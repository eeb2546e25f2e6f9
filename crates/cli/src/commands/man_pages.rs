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
    Exit::after_writing(clap_mangen::generate_to(command, args.folder))
}
