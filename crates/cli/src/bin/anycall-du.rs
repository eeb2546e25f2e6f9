//! `anycall-du`: disk usage, with the options and the output of GNU du.

#[path = "../tool.rs"]
mod tool;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Parser};
use underpass_anycall_tools::du::{self, Measure, Options, Unit};

const NAME: &str = "anycall-du";

/// Summarize the disk usage of each FILE, and of the folders in it
#[derive(Parser)]
#[command(name = NAME, version, disable_help_flag = true)]
#[command(args_override_self = true, infer_long_args = true)]
struct Args {
    /// Print files too, not only folders
    #[arg(short, long)]
    all: bool,

    /// Count the length of files, not the space that they take
    #[arg(long)]
    apparent_size: bool,

    /// Count the length of files, in bytes
    #[arg(short, long)]
    bytes: bool,

    /// Print a grand total
    #[arg(short = 'c', long)]
    total: bool,

    /// Print only what is at most N levels below a FILE
    #[arg(short = 'd', long, value_name = "N")]
    max_depth: Option<u64>,

    /// Print sizes such as 1.5K and 234M
    #[arg(short, long)]
    human_readable: bool,

    /// Count inodes
    #[arg(long)]
    inodes: bool,

    /// Print sizes in KiB [default]
    #[arg(short)]
    kibibytes: bool,

    /// Print only a total for each FILE
    #[arg(short, long)]
    summarize: bool,

    /// Skip what is on other file systems
    #[arg(short = 'x', long)]
    one_file_system: bool,

    #[command(flatten)]
    mode: tool::ModeArgs,

    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,

    #[arg(value_name = "FILE", default_value = ".")]
    files: Vec<OsString>,
}

/// The last of the options that choose one wins.
fn unit(matches: &ArgMatches) -> Unit {
    [
        ("bytes", Unit::One),
        ("human_readable", Unit::Human),
        ("kibibytes", Unit::Kibi),
    ]
    .into_iter()
    .filter(|(name, _)| matches.value_source(name) == Some(ValueSource::CommandLine))
    .max_by_key(|(name, _)| matches.index_of(name))
    .map_or(Unit::Kibi, |(_, unit)| unit)
}

fn options(args: &Args, unit: Unit) -> Result<Options, String> {
    match args.max_depth {
        _ if !args.summarize => {}
        _ if args.all => return Err("cannot both summarize and show all entries".into()),
        Some(0) => tool::say(
            NAME,
            "warning: summarizing is the same as using --max-depth=0",
        ),
        Some(depth) => {
            return Err(format!(
                "warning: summarizing conflicts with --max-depth={depth}"
            ));
        }
        None => {}
    }
    let apparent = args.apparent_size || args.bytes;
    if apparent && args.inodes {
        let warning = "warning: options --apparent-size and -b are ineffective with --inodes";
        tool::say(NAME, warning);
    }
    Ok(Options {
        measure: match (args.inodes, apparent) {
            (true, _) => Measure::Inodes,
            (_, true) => Measure::Apparent,
            _ => Measure::Allocated,
        },
        unit: match unit {
            Unit::Kibi if args.inodes => Unit::One,
            unit => unit,
        },
        all: args.all,
        max_depth: match args.summarize {
            true => 0,
            false => args.max_depth.unwrap_or(u64::MAX),
        },
        total: args.total,
        one_file_system: args.one_file_system,
        mode: args.mode.mode(),
    })
}

fn main() -> ExitCode {
    tool::main(NAME, |args: Args, matches| {
        Ok(du::run(&args.files, options(&args, unit(matches))?))
    })
}
