//! What the anycall tools share: two options, and how they end.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{ArgMatches, Parser};
use underpass_anycall_tools::{Error, Mode};
use underpass_supervisor::{Inherited, check_output_is_open};

/// As for `underpass run --require`.
const REQUIREMENT_UNMET: u8 = 125;

/// A message that could not be written leaves only the status to tell of it.
static MESSAGE_LOST: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct ModeArgs {
    /// Fail with status 125 rather than make plain system calls
    #[arg(long)]
    require: bool,

    /// Make plain system calls, even where the module is loaded
    #[arg(long, conflicts_with = "require")]
    plain: bool,
}

impl ModeArgs {
    pub fn mode(&self) -> Mode {
        match (self.require, self.plain) {
            (true, _) => Mode::Require,
            (_, true) => Mode::Plain,
            _ => Mode::Automatic,
        }
    }
}

pub fn say(name: &str, message: impl Display) {
    // `io::Stderr` hides that its descriptor is closed.
    let line = format!("{name}: {message}\n");
    if nix::unistd::write(io::stderr(), line.as_bytes()).is_err() {
        MESSAGE_LOST.store(true, Ordering::Relaxed);
    }
}

fn print_help(help: &clap::Error) -> io::Result<()> {
    help.print()?;
    io::stdout().flush()?;
    check_output_is_open()
}

/// `run` fails for bad usage, and otherwise gives the tool's own outcome.
pub fn main<A: Parser>(
    name: &str,
    run: impl FnOnce(A, &ArgMatches) -> Result<Result<bool, Error>, String>,
) -> ExitCode {
    // Like other filters, we end when the reader does, unless we were given SIGPIPE ignored.
    let _ = Inherited::get().restore();
    let matches = A::command().try_get_matches();
    let outcome = match matches.and_then(|it| Ok((A::from_arg_matches(&it)?, it))) {
        Ok((args, matches)) => run(args, &matches),
        Err(usage) if usage.use_stderr() => {
            let _ = usage.print();
            Ok(Ok(false))
        }
        Err(help) => Ok(print_help(&help).map(|()| true).map_err(Error::Write)),
    };
    match outcome {
        Ok(Ok(true)) if !MESSAGE_LOST.load(Ordering::Relaxed) => return ExitCode::SUCCESS,
        Ok(Ok(_)) => {}
        Ok(Err(error)) => {
            say(name, &error);
            if error.is_unmet_requirement() {
                return REQUIREMENT_UNMET.into();
            }
        }
        Err(usage) => say(name, usage),
    }
    ExitCode::FAILURE
}
