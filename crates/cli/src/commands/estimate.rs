//! `underpass estimate`: says what bypass would gain, without the module.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use clap::{ArgGroup, value_parser};
use underpass_estimate::{Pid, family};
use underpass_supervisor::Inherited;
use underpass_symbols::plain;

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

    /// Run this command to its end, and watch its start
    #[arg(group = "subject", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Exit {
    // Before the command starts, so that a bad name costs nothing.
    let json = match args.json.as_ref().map(File::create).transpose() {
        Ok(json) => json,
        Err(error) => {
            return Exit::Failure.because(format_args!("cannot create the JSON file: {error}"));
        }
    };
    let duration = Duration::from_secs(args.seconds);
    if let Some(pid) = args.pid {
        return watch(Pid::from_raw(pid), duration, json);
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
    let exit = watch(pid, duration, json);
    if family::is_alive(pid) {
        exit.because("waiting for the command to end; Ctrl-C ends it");
    }
    // The watch may have reaped it already.
    let _ = child.wait();
    exit
}

fn watch(pid: Pid, duration: Duration, json: Option<File>) -> Exit {
    let estimate = match underpass_estimate::estimate(pid, duration) {
        Ok(estimate) => estimate,
        Err(error) => return Exit::Failure.because(error),
    };
    if let Some(Err(error)) = json.map(|file| serde_json::to_writer_pretty(file, &estimate)) {
        return Exit::Failure.because(format_args!("cannot write the JSON file: {error}"));
    }
    Exit::after_writing(write!(io::stdout(), "{estimate}"))
}
