//! `underpass doctor`: says whether this machine is ready.

use std::io::{self, Write};

use underpass_supervisor::doctor::{Diagnosis, Status, diagnose};

use crate::exit::Exit;
use crate::json;

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Exit {
    let diagnosis = diagnose();
    let mut out = io::stdout().lock();
    let written = if args.json {
        json::write(&mut out, &diagnosis)
    } else {
        write_text(&mut out, &diagnosis)
    };
    match Exit::after_writing(written) {
        Exit::Success if !diagnosis.ready => Exit::NotReady,
        exit => exit,
    }
}

fn write_text(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    for check in &diagnosis.checks {
        let status = match check.status {
            Status::Ok => "ok",
            Status::Note => "note",
            Status::Problem => "PROBLEM",
        };
        writeln!(out, "{status:<8} {:<12} {}", check.name, check.finding)?;
        if let Some(fix) = check.fix {
            writeln!(out, "{:<21} -> {fix}", "")?;
        }
    }
    let verdict = if diagnosis.ready {
        "Ready to accelerate."
    } else {
        "Programs will run natively."
    };
    writeln!(out, "\n{verdict}")
}
