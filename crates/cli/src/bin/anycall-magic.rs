//! `anycall-magic`: finds files by the bytes at an offset.

#[path = "../tool.rs"]
mod tool;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use underpass_anycall_tools::Error;
use underpass_anycall_tools::magic::{self, MAX_BYTES, MAX_OFFSET, Options};

const NAME: &str = "anycall-magic";

/// Print the files that have MAGIC at an offset
#[derive(Parser)]
#[command(name = NAME, version)]
struct Args {
    /// Where in each file to look
    #[arg(short, long, value_name = "BYTES", default_value_t = 0,
        value_parser = value_parser!(u64).range(..=MAX_OFFSET))]
    offset: u64,

    /// Read MAGIC as pairs of hexadecimal digits
    #[arg(short = 'x', long)]
    hex: bool,

    /// End each name with NUL instead of a newline, in the input and the output
    #[arg(short = '0', long)]
    null: bool,

    #[command(flatten)]
    mode: tool::ModeArgs,

    /// The bytes to look for
    magic: OsString,

    /// Files, and folders to search through [default: the files that standard input names]
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
}

fn from_hex(text: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8);
    text.chunks(2).map(byte).collect()
}

fn main() -> ExitCode {
    tool::main(NAME, |args: Args, _| {
        let magic = match args.magic.as_bytes() {
            text if args.hex => from_hex(text).ok_or("MAGIC is not pairs of hexadecimal digits")?,
            text => text.to_vec(),
        };
        if !(1..=MAX_BYTES).contains(&magic.len()) {
            return Err(format!("MAGIC must be from 1 to {MAX_BYTES} bytes"));
        }
        let options = Options {
            magic,
            offset: args.offset,
            separator: if args.null { 0 } else { b'\n' },
            mode: args.mode.mode(),
        };
        Ok(match args.paths.is_empty() {
            // `io::Stdin` would read a closed descriptor as an empty list.
            true => (io::stdin().as_fd().try_clone_to_owned())
                .map_err(Error::List)
                .and_then(|list| magic::in_list(File::from(list), &options)),
            false => magic::in_trees(&args.paths, &options),
        })
    })
}
