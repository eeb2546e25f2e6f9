//! `underpass doctor`: says whether this machine is ready.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process;

use underpass_daemon::client;
use underpass_selftest::Verdict;
use underpass_supervisor::doctor::{Check, Diagnosis, Status, diagnose};
use underpass_supervisor::report::decline_cause;
use underpass_symbols::plain;

use crate::exit::Exit;
use crate::json;

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,

    /// Also check that accelerated programs behave as native ones do, on this kernel and CPU
    #[arg(long)]
    selftest: bool,
}

pub fn run(args: Args) -> Exit {
    let mut diagnosis = diagnose();
    diagnosis.checks.extend(kept_native());
    if args.selftest && diagnosis.ready {
        diagnosis.checks.extend(selftest());
        diagnosis.ready = (diagnosis.checks.iter()).all(|check| check.status != Status::Problem);
    }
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

/// One note for each reason for which the daemon's targets, if there are any, are kept native.
fn kept_native() -> Vec<Check> {
    let mut findings = Vec::new();
    for target in client::status()
        .into_iter()
        .flat_map(|status| status.targets)
    {
        let declined = target.totals.into_iter().flat_map(|totals| totals.declined);
        let causes = declined
            .filter(|it| it.1 > 0)
            .map(|it| decline_cause(&it.0).to_owned());
        let name = format!("{} {}", target.kind, target.name);
        findings.extend(
            causes
                .chain(target.waiting)
                .map(|cause| format!("{name}: {cause}")),
        );
    }
    let note = |finding: String| Check {
        name: "kept native",
        status: Status::Note,
        finding: plain(&finding),
        fix: None,
    };
    findings.into_iter().map(note).collect()
}

/// One check for each program that has not passed, and one for those that have.
fn selftest() -> Vec<Check> {
    let check = |status, finding: String, fix| Check {
        name: "selftest",
        status,
        finding: plain(&finding),
        fix,
    };
    let elsewhere = Some("set TMPDIR to a folder from which programs may run");
    let underpass = PathBuf::from(format!("/proc/{}/exe", process::id()));
    let verdicts = match underpass_selftest::run_all(&underpass) {
        Ok(verdicts) => verdicts,
        Err(error) => {
            return vec![check(
                Status::Problem,
                format!("cannot run: {error}"),
                elsewhere,
            )];
        }
    };
    let passed = verdicts.iter().filter(|it| it.1 == Verdict::Passed).count();
    let total = format!(
        "{passed} of {} programs behaved as they do natively",
        verdicts.len()
    );
    let mut checks = Vec::from_iter(verdicts.into_iter().filter_map(
        |(name, verdict)| match verdict {
            Verdict::Passed => None,
            Verdict::Skipped(why) => Some(check(
                Status::Note,
                format!("{name} does not run here natively: {why}"),
                None,
            )),
            Verdict::Failed(why) => {
                let fix = Some("run `underpass off`, and report this");
                Some(check(Status::Problem, format!("{name} failed: {why}"), fix))
            }
        },
    ));
    checks.push(match passed {
        0 => check(Status::Problem, total, elsewhere),
        _ => check(Status::Ok, total, None),
    });
    checks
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
