//! The wording and the tables that the text and the page share.

use crate::report::{Calls, Figure, Findings, Method, Outcome, Report, Row};
use crate::statistics::Interval;

/// The columns before this one are labels, and the rest numbers.
pub const FIRST_NUMBER: usize = 2;

pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// Why rows were skipped or failed.
    pub remarks: Vec<String>,
}

pub fn preamble(report: &Report) -> Vec<String> {
    let Report {
        cpu,
        kernel,
        policy,
        ..
    } = report;
    let measured = |place: &str, rounds| {
        format!(
            "Times are measured {place} ({cpu}, Linux {kernel}) in {rounds} interleaved rounds, \
             with 95% confidence intervals."
        )
    };
    let mut lines = vec![match report.method {
        Method::Here { rounds } => measured("on this machine", rounds),
        Method::Kvm { rounds } => measured("in KVM guests", rounds),
        Method::Emulated => format!(
            "Instructions and calls are counted in emulated guests (Linux {kernel}) on {cpu}. \
             Gains are modelled from them, at one cycle an instruction, and are not measured."
        ),
    }];
    lines.extend(report.assumptions.iter().map(|assumption| {
        format!(
            "With isolation {}, a transition is {:.0} instructions (counted) and {:.0} cycles ({}).",
            on_or_off(assumption.isolation),
            assumption.transition_instructions,
            assumption.transition_cycles,
            assumption.origin
        )
    }));
    lines.extend(
        report
            .unmitigated
            .then(|| "All mitigations are off.".into()),
    );
    let quick = if report.quick {
        " This is a quick run."
    } else {
        ""
    };
    lines.push(format!("The policy is {policy}.{quick}"));
    lines
}

pub fn on_or_off(isolation: bool) -> &'static str {
    if isolation { "on" } else { "off" }
}

pub fn figure(figure: &Figure) -> String {
    let Figure {
        name,
        value,
        unit,
        source,
        ..
    } = figure;
    let space = if unit.starts_with(char::is_alphabetic) {
        " "
    } else {
        ""
    };
    let decimals = if *value >= 100.0 { 0 } else { 2 };
    let target = figure.at_most.map_or_else(String::new, |limit| {
        let verdict = if *value <= limit { "met" } else { "MISSED" };
        format!("; target of at most {limit}{space}{unit} {verdict}")
    });
    format!("{name}: {value:.decimals$}{space}{unit} ({source}){target}")
}

pub fn grid(findings: &Findings) -> Grid {
    let rows = findings
        .rows
        .iter()
        .map(|row| columns(row, findings.operation));
    let rows: Vec<_> = rows.collect();
    let widest = rows.iter().max_by_key(|columns| columns.len());
    let header: Vec<_> = widest
        .into_iter()
        .flatten()
        .map(|(name, _)| name.clone())
        .collect();
    let padded = |columns: Vec<(String, String)>| {
        let mut cells: Vec<_> = columns.into_iter().map(|(_, cell)| cell).collect();
        cells.resize(header.len(), String::new());
        cells
    };
    let mut remarks = Vec::new();
    for remark in findings.rows.iter().filter_map(remark) {
        if !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }
    Grid {
        rows: rows.into_iter().map(padded).collect(),
        header,
        remarks,
    }
}

fn label(row: &Row) -> String {
    [&*row.series, &row.point].join(" ").trim().to_owned()
}

fn remark(row: &Row) -> Option<String> {
    match &row.outcome {
        Outcome::Skipped { reason } => Some(format!("skipped: {reason}")),
        Outcome::Failed { reason } => Some(format!("{} failed: {reason}", label(row))),
        _ => None,
    }
}

/// Each cell of a row, under its heading.
fn columns(row: &Row, operation: &str) -> Vec<(String, String)> {
    let mut columns = Vec::new();
    let mut add = |name: &str, cell: Option<String>| {
        columns.push((name.to_owned(), cell.unwrap_or_default()));
    };
    add("case", Some(label(row)));
    add("isolation", Some(on_or_off(row.isolation).into()));
    let mut add_calls = |calls: Option<Calls>| {
        add("calls", calls.map(|it| it.calls.to_string()));
        add("bypassed", calls.map(|it| it.bypassed.to_string()));
    };
    match row.outcome {
        Outcome::Counted { calls, .. } => {
            add_calls(calls);
            let whole = |count: f64| format!("{count:.0}");
            let unit = format!("instr./{operation}");
            add(&format!("native\n{unit}"), row.outcome.native().map(whole));
            add(
                &format!("accelerated\n{unit}"),
                row.outcome.accelerated().map(whole),
            );
            add(
                "modelled\ngain",
                row.outcome.gain().map(|gain| format!("{gain:+.1}%")),
            );
            let learning = calls.map(|it| it.supervisor_ns as f64 / 1e6);
            add(
                "learning\nmillion instr.",
                learning.map(|millions| format!("{millions:.1}")),
            );
        }
        Outcome::Measured {
            calls,
            native_ns,
            accelerated_ns,
            gain_percent,
            ..
        } => {
            add_calls(calls);
            let time = |it: Interval| format!("{:.1} ± {:.1}", it.mean, it.high - it.mean);
            let gain =
                |it: Interval| format!("{:+.1}% ({:+.1} to {:+.1})", it.mean, it.low, it.high);
            add(&format!("native\nns/{operation}"), Some(time(native_ns)));
            add(
                &format!("accelerated\nns/{operation}"),
                accelerated_ns.map(time),
            );
            add("measured\ngain", gain_percent.map(gain));
        }
        Outcome::Resident { bytes, calls } => {
            add_calls(Some(calls));
            add("resident MB", Some(format!("{:.1}", bytes as f64 / 1e6)));
        }
        Outcome::Slowdown(ref it) => {
            add("paths", Some(it.paths.to_string()));
            add("left\nout", Some(it.left_out.to_string()));
            for (name, ratio) in it.variants() {
                add(&format!("{name}\n(measured)"), Some(format!("{ratio:.2}×")));
            }
            add(
                "ms per 1,000\ninstructions",
                Some(format!("{:.2}", it.translate_ms_per_1000)),
            );
        }
        Outcome::Skipped { .. } => add("result", Some("skipped".into())),
        Outcome::Failed { .. } => add("result", Some("FAILED".into())),
    }
    columns
}
