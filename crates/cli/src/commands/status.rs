//! `underpass status`: what is attached, and what it gains.

use std::io::{self, Write};

use underpass_daemon::client;

use crate::exit::Exit;
use crate::json;
use crate::overview::Overview;

#[derive(clap::Args)]
pub struct Args {
    /// Also list each process's sites, and why any of them runs natively
    #[arg(long)]
    sites: bool,

    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Exit {
    let status = match client::status() {
        Ok(status) => status,
        Err(error) => return Exit::Failure.because(error),
    };
    let mut out = io::stdout().lock();
    Exit::after_writing(if args.json {
        json::write(&mut out, &status)
    } else {
        let (status, sites) = (&status, args.sites);
        write!(out, "{}", Overview { status, sites })
    })
}
