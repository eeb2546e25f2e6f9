//! One file per subcommand. Each parses and prints; the work is done in the other crates.

mod anycall;
mod attach;
mod daemon;
mod doctor;
mod estimate;
mod explain;
mod grants;
mod run;
mod safecall;
mod status;
mod switch;
mod top;
mod trial;

use std::env;

use clap::{Args, FromArgMatches};

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command accelerated, with its threads and children
    Run(run::Args),
    /// Accelerate a running process, cgroup, unit or container, without restarting it
    Attach(attach::Args),
    /// Return a process, cgroup, unit or container to native execution
    Detach(attach::Named),
    /// Show what is attached, and what it gains
    Status(status::Args),
    /// Show the same live, for each process and site
    Top(top::Args),
    /// Return every process to native execution at once, until `underpass on`
    Off,
    /// Allow acceleration again, and take up what is attached
    On,
    /// Run the service that owns attachments and published code
    Daemon(daemon::Args),
    /// Run a command, then show its sites' code beside the translation
    Explain(explain::Args),
    /// Predict what a program would gain; needs no module and no root
    Estimate(estimate::Args),
    /// Measure what a running service gains, by switching acceleration on and off
    Trial(trial::Args),
    /// Build, load and run BPF programs that make system calls
    Anycall(anycall::Args),
    /// Check whether this machine can accelerate programs
    Doctor(doctor::Args),
    /// Build, load, list and unload safe libraries
    #[command(subcommand)]
    Safecall(safecall::Action),
}

/// Adds what the parsers of both executables say of the whole.
pub fn describe(parser: clap::Command) -> clap::Command {
    let parser = parser.about("Speeds up programs that make many system calls");
    (parser.version(env!("CARGO_PKG_VERSION")))
        .subcommand_required(true)
        .arg_required_else_help(true)
}

impl Command {
    /// Parses a valid `underpass run` without building the parsers of the other subcommands, which
    /// every short command would pay for. Help and mistakes are left to the full parser.
    pub fn parse_run() -> Option<Self> {
        let mut words = env::args_os().skip(1).peekable();
        words.peek().filter(|word| *word == "run")?;
        let parser = run::Args::augment_args(clap::Command::new("run"));
        let mut matches = parser.try_get_matches_from(words).ok()?;
        let args = run::Args::from_arg_matches_mut(&mut matches);
        args.map(Self::Run).ok()
    }

    pub fn run(self) -> Exit {
        match self {
            Self::Run(args) => run::run(args),
            Self::Attach(args) => attach::attach(args),
            Self::Detach(named) => attach::detach(named),
            Self::Status(args) => status::run(args),
            Self::Top(args) => top::run(args),
            Self::Off => switch::off(),
            Self::On => switch::on(),
            Self::Daemon(args) => daemon::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Estimate(args) => estimate::run(args),
            Self::Trial(args) => trial::run(args),
            Self::Anycall(args) => anycall::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Safecall(action) => safecall::run(action),
        }
    }
}
