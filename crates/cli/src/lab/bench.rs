//! `underpass bench`: compares programs run natively and accelerated.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use underpass_bench::{EXPERIMENTS, Experiment, Policy, Report, Settings, Subject, guest, render};
use underpass_lab::Series;
use underpass_symbols::plain;

use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// Experiments to run [default: all]
    #[arg(value_name = "EXPERIMENT", value_parser = experiment(), conflicts_with = "command")]
    experiments: Vec<&'static Experiment>,

    /// Fewer operations, and only the ends of each sweep
    #[arg(long)]
    quick: bool,

    /// Also write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Also write the results as a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Pairs of wall-clock runs
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(2..=1000))]
    rounds: u32,

    /// How paths are chosen [default: model]
    #[arg(long, value_parser = policy())]
    policy: Option<Policy>,

    /// Count instructions in emulated guests, even where time could be measured
    #[arg(long)]
    count: bool,

    /// Count, in the QEMU that has JMPS and RETS, which `make isa` builds
    #[arg(long)]
    isa: bool,

    /// Model a machine on which a transition costs this much
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    transition_cycles: Option<u32>,

    /// Page-table isolation in the guests [default: both]
    #[arg(long, value_name = "on|off", hide_possible_values = true,
        value_parser = PossibleValuesParser::new(["on", "off"]).map(|value| value == "on"))]
    pti: Option<bool>,

    /// Boot the guests with every mitigation off, isolation included
    #[arg(long, conflicts_with = "pti")]
    no_mitigations: bool,

    /// Debian kernel of the guests
    #[arg(long, value_name = "6.1|6.12|6.12-trixie|latest", default_value_t)]
    kernel: Series,

    /// Copy a file, folder or program that the command needs into the guests
    #[arg(long, value_name = "PATH|PROGRAM")]
    with: Vec<PathBuf>,

    /// Outside the lab: a folder on the disk to read from
    #[arg(long, value_name = "DIR")]
    disk: Option<PathBuf>,

    /// Outside the lab: attach XDP to this interface, which must loop its frames back
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,

    #[arg(long = guest::OPTION, hide = true, exclusive = true)]
    plan: Option<PathBuf>,

    /// Your own command, in place of the experiments; it is run several times
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn experiment() -> impl TypedValueParser<Value = &'static Experiment> {
    let names = EXPERIMENTS.map(|it| PossibleValue::new(it.name).help(it.title));
    PossibleValuesParser::new(names).try_map(|name| {
        EXPERIMENTS
            .into_iter()
            .find(|it| it.name == name)
            .ok_or("unknown")
    })
}

fn policy() -> impl TypedValueParser<Value = Policy> {
    PossibleValuesParser::new(Policy::ALL.map(Policy::name)).try_map(|name| {
        Policy::ALL
            .into_iter()
            .find(|it| it.name() == name)
            .ok_or("unknown")
    })
}

pub fn run(args: Args, executable: PathBuf) -> Exit {
    let result = match &args.plan {
        Some(plan) => guest::serve(&executable, plan)
            .map(|()| Exit::Success)
            .map_err(Into::into),
        None => bench(executable, args),
    };
    result.unwrap_or_else(|error| Exit::Failure.because(error))
}

fn bench(executable: PathBuf, args: Args) -> Result<Exit, Box<dyn std::error::Error>> {
    // First, so that a bad name does not cost a whole benchmark.
    let (json, html) = (create(args.json)?, create(args.html)?);
    let subject = match (args.command.is_empty(), args.experiments.is_empty()) {
        (false, _) => Subject::Command(args.command),
        (true, true) => Subject::Experiments(EXPERIMENTS.into()),
        (true, false) => Subject::Experiments(args.experiments),
    };
    let report = underpass_bench::run(&Settings {
        executable,
        subject,
        quick: args.quick,
        rounds: args.rounds,
        policy: args.policy,
        count: args.count,
        isa: args.isa,
        transition_cycles: args.transition_cycles,
        isolation: args.pti,
        unmitigated: args.no_mitigations,
        kernel: args.kernel,
        with: args.with,
        disk: args.disk,
        interface: args.interface,
    })?;

    let printed = io::stdout().write_all(render::text(&report).as_bytes());
    save(&report, json, html).map_err(|error| format!("cannot save the results: {error}"))?;
    match report.failures() {
        0 => Ok(Exit::after_writing(printed)),
        failures => Err(format!("{failures} of the cases failed").into()),
    }
}

fn create(path: Option<PathBuf>) -> Result<Option<File>, String> {
    let create = |path: PathBuf| {
        let name = plain(&path.to_string_lossy());
        File::create(path).map_err(|error| format!("cannot create {name}: {error}"))
    };
    path.map(create).transpose()
}

fn save(report: &Report, json: Option<File>, html: Option<File>) -> io::Result<()> {
    if let Some(mut file) = json {
        file.write_all(&serde_json::to_vec_pretty(report)?)?;
    }
    html.map_or(Ok(()), |mut file| {
        file.write_all(render::html(report).as_bytes())
    })
}
