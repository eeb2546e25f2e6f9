//! What `anycall-du` and `anycall-magic` share: two options, and how they end.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{ArgMatches, Parser};
use nix::sys::signal::{SigHandler, Signal, signal};
use underpass_anycall_tools::{Error, Mode};

/// As for `underpass run --require`.
const REQUIREMENT_UNMET: u8 = 125;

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
    // With standard error closed, the status is all that is left to tell.
    let _ = writeln!(io::stderr(), "{name}: {message}");
}

/// `run` fails for bad usage, and otherwise gives the tool's own outcome.
pub fn main<A: Parser>(
    name: &str,
    run: impl FnOnce(A, &ArgMatches) -> Result<Result<bool, Error>, String>,
) -> ExitCode {
    // SAFETY: the default is no handler. Like other filters, we end when the reader does.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) };
    let matches = A::command().try_get_matches();
    let outcome = match matches.and_then(|it| Ok((A::from_arg_matches(&it)?, it))) {
        Ok((args, matches)) => run(args, &matches),
        Err(error) => Ok(Ok(error.print().is_ok() && !error.use_stderr())),
    };
    match outcome {
        Ok(Ok(true)) => return ExitCode::SUCCESS,
        Ok(Ok(false)) => {}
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
