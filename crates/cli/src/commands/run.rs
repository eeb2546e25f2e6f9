//! `underpass run`: runs a command accelerated.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use clap::{ValueEnum, value_parser};
use underpass_daemon::{Policy, Tuning};
use underpass_supervisor::{
    Choice, Command, Error, LaunchError, PROFILES_PATH, Paper, Run, TRANSITION_NS, end_like,
};

use crate::exit::Exit;
use crate::summary::Summary;

#[derive(clap::Args)]
pub struct Args {
    /// Exit with 125 rather than run natively
    #[arg(long)]
    require: bool,

    /// Say on standard error what was bypassed
    #[arg(long)]
    summary: bool,

    #[command(flatten)]
    options: Options,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum PolicyName {
    /// Translate what the cost model, calibrated on this machine, says will pay
    Model,
    /// Use the fixed thresholds of the Userspace Bypass paper
    Paper,
}

/// How to run a command; shared with `explain`.
#[derive(clap::Args)]
pub struct Options {
    /// Write the JSON report to this file at exit
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Run the command as this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// Start warm from the profiles in this folder, and add to them [default: the daemon's, if it exists]
    #[arg(long, value_name = "DIR")]
    profiles: Option<PathBuf>,

    /// Neither use nor store profiles
    #[arg(long, conflicts_with = "profiles")]
    cold: bool,

    #[command(flatten)]
    choice: PolicyOptions,

    #[command(flatten, next_help_heading = "Thresholds of --policy paper")]
    paper: PaperOptions,
}

/// Shared with `attach` and `trial`.
#[derive(clap::Args)]
pub struct PolicyOptions {
    /// Translate every repeated path, and hold the thread meanwhile; for tests and measurements
    #[arg(long)]
    pub eager: bool,

    /// How to choose the sites
    #[arg(long, value_enum, default_value = "model")]
    pub policy: PolicyName,

    /// Give the model this cost of a transition instead of measuring it
    #[arg(long, value_name = "N", value_parser = nanoseconds)]
    pub transition_ns: Option<f64>,
}

impl PolicyOptions {
    pub fn tuning(&self) -> Tuning {
        Tuning {
            policy: match self.policy {
                _ if self.eager => Policy::Eager,
                PolicyName::Model => Policy::Model,
                PolicyName::Paper => Policy::Paper,
            },
            transition_ns: self.transition_ns,
        }
    }
}

#[derive(clap::Args)]
struct PaperOptions {
    /// Calls per second below which a thread is not sampled
    #[arg(long, value_name = "N", default_value_t = Paper::DEFAULT.rate, value_parser = value_parser!(u32).range(1..))]
    paper_rate: u32,

    /// Calls in a round of sampling
    #[arg(long, value_name = "N", default_value_t = Paper::DEFAULT.window, value_parser = value_parser!(u32).range(1..))]
    paper_window: u32,

    /// A call counts if the next one comes within this time
    #[arg(long, value_name = "N", default_value_t = Paper::DEFAULT.near_ns)]
    paper_near_ns: u64,

    /// A site is hot when more than this many of its calls count in a round
    #[arg(long, value_name = "N", default_value_t = Paper::DEFAULT.hot)]
    paper_hot: u32,

    /// The longest path, in instructions
    #[arg(long, value_name = "N", default_value_t = Paper::DEFAULT.path)]
    paper_path: usize,
}

pub fn nanoseconds(text: &str) -> Result<f64, &'static str> {
    let value = text.parse().ok().filter(|ns| TRANSITION_NS.contains(ns));
    value.ok_or("expected a number of nanoseconds, from 0 to 10^12")
}

/// Carries out a run, given what to do with a warning.
type Way<T> = fn(Run, fn(&str)) -> Result<T, Error>;

impl Options {
    fn policy(&self) -> Choice {
        match self.choice.policy {
            _ if self.choice.eager => Choice::Eager,
            PolicyName::Model => Choice::Model {
                transition_ns: self.choice.transition_ns,
            },
            PolicyName::Paper => Choice::Paper(Paper {
                rate: self.paper.paper_rate,
                window: self.paper.paper_window,
                near_ns: self.paper.paper_near_ns,
                hot: self.paper.paper_hot,
                path: self.paper.paper_path,
            }),
        }
    }

    /// Only the model shares the daemon's profiles, since the other policies are for measuring.
    fn profiles(&self) -> Option<PathBuf> {
        let shares = !self.cold && matches!(self.policy(), Choice::Model { .. });
        let shared = Some(Path::new(PROFILES_PATH)).filter(|folder| shares && folder.exists());
        self.profiles.as_deref().or(shared).map(PathBuf::from)
    }

    /// Runs `words`, which is not empty. A failure has been explained on standard error.
    pub fn run<T>(
        self,
        mut words: Vec<OsString>,
        require: bool,
        listings: bool,
        how: Way<T>,
    ) -> Result<T, Exit> {
        let command = Command::new(words.remove(0), words, self.user.as_deref());
        let finished = command.map_err(Error::from).and_then(|command| {
            let run = Run {
                command,
                policy: self.policy(),
                profiles: self.profiles(),
                report: self.report,
                require,
                listings,
            };
            how(run, |warning| _ = Exit::Success.because(warning))
        });
        finished.map_err(|error| {
            let exit = match error {
                Error::Launch(LaunchError::NotFound(_)) => Exit::NotFound,
                Error::Launch(LaunchError::NotExecutable(..)) => Exit::NotExecutable,
                _ => Exit::Failure,
            };
            exit.because(error)
        })
    }
}

fn run_and_sum_up(run: Run, warn: fn(&str)) -> Result<ExitStatus, Error> {
    let (status, report) = run.run(warn)?;
    // The command's status matters more than a summary that nobody reads.
    let _ = write!(io::stderr(), "{}", Summary(&report));
    Ok(status)
}

pub fn run(args: Args) -> Exit {
    let how = match args.summary {
        true => run_and_sum_up,
        false => Run::run_for_status,
    };
    match args.options.run(args.command, args.require, false, how) {
        Ok(status) => Exit::Command(end_like(status)),
        Err(exit) => exit,
    }
}
