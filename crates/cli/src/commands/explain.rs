//! `underpass explain`: runs a command, then shows its sites' code beside the translation.

use std::ffi::OsString;
use std::io::{self, Write};

use underpass_supervisor::Run;
use underpass_supervisor::report::{Line, Site};
use underpass_supervisor::wording::exits;

use super::run::Options;
use crate::exit::Exit;
use crate::json;
use crate::summary::{plain, state_name};

const ORIGINAL_WIDTH: usize = 44;

#[derive(clap::Args)]
pub struct Args {
    /// Only the sites whose call, symbol or object contains this text
    #[arg(long, value_name = "TEXT")]
    site: Option<String>,

    /// Print the sites as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: Options,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Exit {
    let (_, mut report) = match args.options.run(args.command, true, true, Run::run) {
        Ok(finished) => finished,
        Err(exit) => return exit,
    };
    if let Some(wanted) = &args.site {
        report.sites.retain(|site| {
            [&site.syscall, &site.symbol, &site.object]
                .iter()
                .any(|name| name.contains(wanted))
        });
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = if args.json {
        json::write(&mut out, &report)
    } else if report.sites.is_empty() {
        writeln!(
            out,
            "No such site became hot in {} calls. --eager takes every repeated path.",
            report.syscalls
        )
    } else {
        report
            .sites
            .iter()
            .try_for_each(|site| write_site(&mut out, site))
    };
    Exit::after_writing(written.and_then(|()| out.flush()))
}

fn write_site(out: &mut impl Write, site: &Site) -> io::Result<()> {
    let (call, symbol, object) = (
        plain(&site.syscall),
        plain(&site.symbol),
        plain(&site.object),
    );
    writeln!(out, "{call} at {symbol} in {object}: {}", state_name(site))?;
    if let Some(reason) = &site.reason {
        writeln!(out, "  why:      {}", plain(reason))?;
    }
    writeln!(
        out,
        "  bypassed: {}\n  exits:    {}",
        site.bypassed,
        exits(&site.exits)
    )?;
    for stop in &site.stops {
        writeln!(out, "  stop:     {}", plain(stop))?;
    }
    if let Some(gain) = site.gain_ns {
        writeln!(out, "  gain:     {gain:.0} ns a call (modelled)")?;
    }
    if !site.code.is_empty() {
        let translated: usize = site.code.iter().map(|line| line.translated.len()).sum();
        writeln!(
            out,
            "  size:     {} instructions became {translated}\n",
            site.code.len()
        )?;
    }
    site.code
        .iter()
        .try_for_each(|line| write_line(out, line))?;
    writeln!(out)
}

fn write_line(out: &mut impl Write, line: &Line) -> io::Result<()> {
    if let Some(function) = &line.function {
        writeln!(out, "  {}:", plain(function))?;
    }
    let mut translated = line.translated.iter();
    let first = translated.next().map_or("", String::as_str);
    writeln!(
        out,
        "  {:>12x}  {:<ORIGINAL_WIDTH$} {:>5x}  {first}",
        line.address, line.original, line.offset
    )?;
    translated.try_for_each(|more| {
        writeln!(
            out,
            "  {:>12}  {:<ORIGINAL_WIDTH$} {:>5}  {more}",
            "", "", ""
        )
    })
}
