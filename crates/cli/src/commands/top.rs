//! `underpass top`: the status, live.

use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use underpass_daemon::client;

use crate::exit::Exit;
use crate::{json, top};

#[derive(clap::Args)]
#[command(
    after_help = "Keys: arrows or j and k choose a row, s shows or hides the sites, q quits."
)]
pub struct Args {
    /// The time between updates
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
    interval: Duration,

    /// Print the status as one line of JSON at each update
    #[arg(long)]
    json: bool,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.5..=3600.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected seconds, from 0.5 to 3600")
}

pub fn run(args: Args) -> Exit {
    if !args.json && !io::stdout().is_terminal() {
        return Exit::Failure.because("top needs a terminal; use --json, or `underpass status`");
    }
    loop {
        let status = match client::status() {
            Ok(status) => status,
            Err(error) => return Exit::Failure.because(error),
        };
        if !args.json {
            return Exit::after_writing(top::show(status, args.interval));
        }
        match Exit::after_writing(json::write_line(&mut io::stdout(), &status)) {
            Exit::Success => thread::sleep(args.interval),
            exit => return exit,
        }
    }
}
