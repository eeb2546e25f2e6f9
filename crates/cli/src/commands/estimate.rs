//! `underpass estimate`: says what bypass would gain, without the module.

use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use clap::{ArgGroup, value_parser};
use underpass_estimate::{Method, Options, Pid, Subject, family};
use underpass_supervisor::Inherited;
use underpass_symbols::plain;

use super::attach::group_of_processes;
use super::run::nanoseconds;
use crate::exit::Exit;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("subject").required(true)))]
pub struct Args {
    /// Also write the estimate as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Watch for this long at most
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    seconds: u64,

    /// Watch this running process, and leave it running
    #[arg(long, group = "subject", value_parser = value_parser!(i32).range(1..))]
    pid: Option<i32>,

    /// Watch all that runs in this cgroup or below it
    #[arg(long, group = "subject", value_name = "PATH")]
    cgroup: Option<String>,

    /// Watch a running systemd unit
    #[arg(long, group = "subject", value_name = "NAME")]
    unit: Option<String>,

    /// Watch a running Docker, Podman or containerd container
    #[arg(long, group = "subject", value_name = "ID|NAME")]
    container: Option<String>,

    /// Predict for a machine on which a transition takes this long
    #[arg(long, value_name = "N", value_parser = nanoseconds)]
    transition_ns: Option<f64>,

    /// How to watch [default: ptrace for a command; else perf, where that is allowed]
    #[arg(long, value_enum)]
    method: Option<MethodName>,

    /// With ptrace, trace running threads for at most this long at a time
    #[arg(long, value_name = "N", default_value_t = 25, value_parser = value_parser!(u64).range(1..=10_000))]
    max_stall_ms: u64,

    /// Run this command to its end, and watch its start
    #[arg(group = "subject", trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MethodName {
    /// Sample through perf events, and stop nothing; needs root
    Perf,
    /// Stop threads for short spells, and step through their paths
    Ptrace,
}

impl Args {
    /// The running processes that the options name, or `None` if a command is to be started.
    fn running(&self) -> Result<Option<Subject>, Box<dyn Error>> {
        let Some(target) = group_of_processes([&self.cgroup, &self.unit, &self.container])? else {
            return Ok(self.pid.map(Pid::from_raw).map(Subject::Family));
        };
        target.check_exists()?;
        Ok(Some(target.subject()?))
    }

    fn options(&self) -> Options {
        let is_live = self.command.is_empty();
        Options {
            duration: Duration::from_secs(self.seconds),
            method: match self.method {
                Some(MethodName::Perf) => Some(Method::Perf),
                None if is_live => None,
                _ => Some(Method::Ptrace),
            },
            max_stall: is_live.then(|| Duration::from_millis(self.max_stall_ms)),
            transition_ns: self.transition_ns,
        }
    }
}

pub fn run(args: Args) -> Exit {
    // The file is created before the command starts, so that a bad name does not waste a run.
    let json = match args.json.as_ref().map(File::create).transpose() {
        Ok(json) => json,
        Err(error) => {
            return Exit::Failure.because(format_args!("cannot create the JSON file: {error}"));
        }
    };
    match args.running() {
        Ok(Some(subject)) => return watch(&subject, args.options(), json),
        Ok(None) => {}
        Err(error) => return Exit::Failure.because(plain(&error.to_string())),
    }

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let mut child = match Inherited::get().pass_on(&mut command).spawn() {
        Ok(child) => child,
        Err(error) => {
            let exit = match error.kind() {
                ErrorKind::NotFound => Exit::NotFound,
                _ => Exit::NotExecutable,
            };
            let program = plain(&args.command[0].to_string_lossy());
            return exit.because(format_args!("{program}: {error}"));
        }
    };
    let pid = Pid::from_raw(child.id() as i32);
    let exit = watch(&Subject::Family(pid), args.options(), json);
    if family::is_alive(pid) {
        exit.because("waiting for the command to end; Ctrl-C ends it");
    }
    // The watch may have reaped it already.
    let _ = child.wait();
    exit
}

fn watch(subject: &Subject, options: Options, json: Option<File>) -> Exit {
    let estimate = match underpass_estimate::watch(subject, options) {
        Ok(estimate) => estimate,
        Err(error) => return Exit::Failure.because(error),
    };
    if let Some(Err(error)) = json.map(|file| serde_json::to_writer_pretty(file, &estimate)) {
        return Exit::Failure.because(format_args!("cannot write the JSON file: {error}"));
    }
    Exit::after_writing(write!(io::stdout(), "{estimate}"))
}
