//! Every status that `underpass` ends with.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use underpass_supervisor::check_output_is_open;
use underpass_symbols::plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success,
    /// `doctor` found a problem.
    NotReady,
    /// Our own failure, as opposed to the wrapped command's.
    Failure,
    NotExecutable,
    NotFound,
    /// The reader of our output went away.
    BrokenPipe,
    /// The wrapped command's status, passed on.
    Command(u8),
}

impl Exit {
    /// The status of a subcommand whose last act was to write its result.
    pub fn after_writing(written: io::Result<()>) -> Self {
        let flushed = written.and_then(|()| io::stdout().flush());
        match flushed.and_then(|()| check_output_is_open()) {
            Ok(()) => Self::Success,
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Self::BrokenPipe,
            Err(error) => Self::Failure.because(format_args!("cannot write the result: {error}")),
        }
    }

    /// The status of a subcommand that has one line to say, of what it did or why it did not.
    pub fn after_doing(done: Result<impl Display, impl Display>) -> Self {
        match done {
            Ok(what) => Self::after_writing(writeln!(io::stdout(), "{}", plain(&what.to_string()))),
            Err(error) => Self::Failure.because(plain(&error.to_string())),
        }
    }

    /// Prints the help, or a mistake. clap's own status for that is 2, which a wrapped command could also give.
    pub fn after_parsing(answer: clap::Error) -> Self {
        match answer.print() {
            _ if answer.use_stderr() => Self::Failure,
            printed => Self::after_writing(printed),
        }
    }

    /// Says on standard error why we end this way.
    pub fn because(self, reason: impl Display) -> Self {
        // With standard error closed, the status is all that is left to tell.
        let _ = writeln!(io::stderr(), "underpass: {reason}");
        self
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::NotReady => 1,
            Exit::Failure => 125,
            Exit::NotExecutable => 126,
            Exit::NotFound => 127,
            Exit::BrokenPipe => 141,
            Exit::Command(code) => code,
        })
    }
}
