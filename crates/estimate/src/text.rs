//! An estimate for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};
use underpass_symbols::plain;

use crate::measurements::Method;
use crate::report::{Estimate, IDLE_PERCENT, Site, WORTHWHILE_PERCENT};

const MAX_SITES: usize = 12;
const NUMBER_COLUMNS: [usize; 3] = [2, 3, 4];

impl Estimate {
    fn table(&self) -> Table {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(["site", "call", "calls/s", "path", "modelled gain", ""]);
        table.add_rows(self.sites.iter().take(MAX_SITES).map(row));
        for index in NUMBER_COLUMNS {
            if let Some(column) = table.column_mut(index) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table
    }

    fn verdict(&self) -> String {
        let (gain, first) = (self.steady_gain_percent, self.gain_percent);
        let [low, high] = self.steady_gain_range;
        if self.worthwhile {
            format!(
                "worthwhile: the modelled gain is {first:.1}% in a first run of this length, and {gain:.1}% ({low:.1}% to {high:.1}%) once all is learned"
            )
        } else if self.cpu_percent < IDLE_PERCENT {
            "not worth it: the program was almost idle; try again while it is under load".into()
        } else if self.sites.is_empty() {
            "not worth it: no path from one system call to the next was seen".into()
        } else {
            format!(
                "not worth it: the modelled gain is {gain:.1}% ({low:.1}% to {high:.1}%), which is below {WORTHWHILE_PERCENT}%"
            )
        }
    }
}

fn row(site: &Site) -> [String; 6] {
    let more = if site.path_complete { "" } else { "+" };
    [
        plain(&format!("{} {}", site.object, site.symbol)),
        site.syscall.clone(),
        format!("{:.0}", site.calls_per_second),
        format!("{}{more}", site.path_instructions),
        format!("{:.1}%", site.gain_percent),
        site.reason.clone().unwrap_or_default(),
    ]
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "A transition costs {:.0} ns {}, so paths of up to {} instructions pay (modelled).",
            self.transition_ns,
            if self.transition_given {
                "(given)"
            } else {
                "here (measured)"
            },
            self.break_even_instructions
        )?;
        writeln!(
            f,
            "In {:.2} s{}, the program used {:.0}% of a CPU and made {:.0} calls a second ({}).",
            self.seconds,
            if self.method == Method::Ptrace {
                " untraced"
            } else {
                ""
            },
            self.cpu_percent,
            self.calls_per_second,
            if self.rates_counted {
                "counted"
            } else {
                "inferred"
            }
        )?;
        match (self.method, self.max_stall_ms) {
            (Method::Perf, _) => writeln!(
                f,
                "No thread was stopped. Paths were timed, and their code was not looked at."
            )?,
            (_, Some(bound)) => writeln!(
                f,
                "Threads were traced for at most {:.0} ms at a time, against a bound of {bound:.0} ms.",
                self.longest_stall_ms
            )?,
            _ => {}
        }
        if !self.sites.is_empty() {
            writeln!(f, "\n{}", self.table().trim_fmt())?;
        }
        if self.sites.len() > MAX_SITES {
            writeln!(f, " and {} more", self.sites.len() - MAX_SITES)?;
        }
        writeln!(f, "\n{}", self.verdict())
    }
}
