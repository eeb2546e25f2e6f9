//! `anycall-find`: finds files as GNU find does.

#[path = "../tool.rs"]
mod tool;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use underpass_anycall_tools::find::{self, Query};

const NAME: &str = "anycall-find";
const WORDS: &str = "\
An expression may have these words, which mean what they do to GNU find:
  tests      -name -iname -path -type -size -mtime -mmin -newer -user -perm -empty
  options    -maxdepth -mindepth -xdev
  actions    -print -print0 -prune
  operators  ( ) ! -not -a -and -o -or";

/// Print the files in some trees for which an expression holds
#[derive(Parser)]
#[command(name = NAME, version, after_help = WORDS)]
struct Args {
    #[command(flatten)]
    mode: tool::ModeArgs,

    /// Where to look [default: .], and then the expression [default: -print]
    #[arg(
        value_name = "PATH|EXPRESSION",
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    words: Vec<OsString>,
}

fn main() -> ExitCode {
    tool::main(NAME, |args: Args, _| {
        Ok(find::run(&Query::parse(&args.words)?, args.mode.mode()))
    })
}
