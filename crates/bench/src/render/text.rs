//! The report for a terminal.

use comfy_table::{CellAlignment, Table, presets};
use underpass_symbols::plain;

use super::cells::{self, FIRST_NUMBER};
use crate::report::{Findings, Report};

const WIDTH: usize = 100;

pub fn text(report: &Report) -> String {
    let preamble = cells::preamble(report).join("\n");
    let mut parts = vec![textwrap::fill(&preamble, WIDTH)];
    parts.extend(report.experiments.iter().map(section));
    parts.join("\n\n") + "\n"
}

fn section(findings: &Findings) -> String {
    let grid = cells::grid(findings);
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(grid.header);
    for row in grid.rows {
        table.add_row(row.iter().map(|cell| plain(cell)));
    }
    for column in table.column_iter_mut().skip(FIRST_NUMBER) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    let mut lines = vec![
        format!("{}: {}", findings.name, findings.title),
        textwrap::fill(findings.note, WIDTH),
        table.trim_fmt(),
    ];
    // A kernel log keeps its lines, indented so that none can pass for one of ours.
    let remarks = grid.remarks.iter().flat_map(|remark| remark.split('\n'));
    lines.extend(remarks.map(|line| format!("   {}", plain(line))));
    lines.extend(
        findings
            .figures
            .iter()
            .map(|it| format!("=> {}", cells::figure(it))),
    );
    lines.join("\n")
}
