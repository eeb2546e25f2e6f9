//! `underpass trial`: measures what a running service gains.

use std::error::Error;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use underpass_trial::{Counter, Progress, Report, Trial};

use super::attach::Named;
use super::run::PolicyOptions;
use crate::exit::Exit;
use crate::json;
use crate::summary::plain;

const MAX_SECONDS: u64 = 86_400;
/// Where the output is no terminal, progress gets a line this many times.
const PROGRESS_LINES: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,

    /// How long it takes; the first quarter is for learning
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = value_parser!(u64).range(1..=MAX_SECONDS))]
    seconds: u64,

    #[command(flatten)]
    choice: PolicyOptions,

    /// Take this Prometheus counter for the work, in place of the count of system calls
    #[arg(long, value_name = "NAME", requires = "metrics_url")]
    counter: Option<String>,

    /// Where the service shows that counter, such as http://127.0.0.1:8080/metrics
    #[arg(long, value_name = "URL", requires = "counter")]
    metrics_url: Option<String>,

    /// Keep both sides native, to see what chance alone gives under this load
    #[arg(long)]
    placebo: bool,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    /// Also write a page with a plot
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn progress_line(progress: &Progress, seconds: u64) -> String {
    let state = match progress.gain {
        Some(gain) => {
            let [low, high] = gain.interval;
            format!(
                "{:+.1}% so far, from {low:+.1}% to {high:+.1}%",
                gain.percent
            )
        }
        None if progress.is_learning => "learning".into(),
        None => "measuring".into(),
    };
    format!("{} of {seconds} s: {state}", progress.elapsed.as_secs())
}

fn measure(args: &Args) -> Result<Report, Box<dyn Error>> {
    let duration = Duration::from_secs(args.seconds);
    let counter = args.metrics_url.as_ref().zip(args.counter.as_ref());
    let trial = Trial {
        target: args.named.running()?,
        policy: args.choice.tuning().choice(),
        duration,
        counter: (counter.map(|(url, name)| Counter::open(url, name))).transpose()?,
        is_placebo: args.placebo,
    };
    let (mut errors, mut line_due) = (io::stderr(), Duration::ZERO);
    let is_terminal = errors.is_terminal();
    // Progress that cannot be shown is no reason to stop.
    let report = trial.run(|progress| {
        let line = progress_line(progress, args.seconds);
        if is_terminal {
            let _ = write!(errors, "\r{line}\x1b[K");
        } else if progress.elapsed >= line_due {
            line_due += duration / PROGRESS_LINES;
            let _ = writeln!(errors, "{line}");
        }
    });
    if is_terminal {
        let _ = write!(errors, "\r\x1b[K");
    }
    Ok(report?)
}

pub fn run(args: Args) -> Exit {
    let unwritable = |error| Exit::Failure.because(format_args!("cannot write the page: {error}"));
    // The file is opened first, so that a bad name does not waste a trial. It is not truncated, so
    // that a trial that fails leaves an earlier page as it was.
    let open = |path| File::options().append(true).create(true).open(path);
    if let Some(Err(error)) = args.html.as_ref().map(open) {
        return unwritable(error);
    }
    let report = match measure(&args) {
        Ok(report) => report,
        Err(error) => return Exit::Failure.because(plain(&error.to_string())),
    };
    let exit = Exit::after_writing(match args.json {
        true => json::write(&mut io::stdout(), &report),
        false => write!(io::stdout(), "{report}"),
    });
    let page = (args.html).map(|path| std::fs::write(path, underpass_trial::html(&report)));
    page.and_then(Result::err).map_or(exit, unwritable)
}
