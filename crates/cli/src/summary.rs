//! A run's report, for people.

use std::fmt::{self, Display, Formatter};

use underpass_supervisor::report::{Native, Report, Site, State};
use underpass_supervisor::wording::{bypassed, declined, exits, net, reason, unhooked};
pub use underpass_symbols::plain;

const MAX_SITES: usize = 12;
const MAX_REASONS: usize = 5;

pub fn state_name(site: &Site) -> &'static str {
    match site.state {
        State::Translated => "translated",
        State::Declined => "declined",
        State::Withdrawn => "withdrawn",
    }
}

/// The commonest reasons why calls stayed native, as a table.
pub struct Reasons<'a>(pub &'a [Native]);

impl Display for Reasons<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if !self.0.is_empty() {
            writeln!(out, "\n{:>10}  why", "native")?;
        }
        for (calls, why) in self.0.iter().take(MAX_REASONS).map(reason) {
            writeln!(out, "{calls:>10}  {why}")?;
        }
        Ok(())
    }
}

pub struct Summary<'a>(pub &'a Report);

impl Display for Summary<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        if let Some(reason) = &report.reason {
            return writeln!(out, "Not accelerated: {}", plain(reason));
        }
        if let Some(saved_ns) = report.balance.net_saved_ns {
            writeln!(out, "{}", net(saved_ns))?;
        }
        writeln!(out, "{}", bypassed(report.bypassed, report.syscalls))?;
        if let Some(line) = unhooked(&report.balance, report.bypassed, report.syscalls) {
            writeln!(out, "{line}")?;
        }
        writeln!(out, "Exits: {}.", exits(&report.exits))?;
        if let Some(line) = declined(&report.declined) {
            writeln!(out, "{line}")?;
        }
        if !report.sites.is_empty() {
            writeln!(
                out,
                "\n{:>10} {:>8}  {:<12} {:<11} site",
                "bypassed", "exits", "after", "state"
            )?;
        }
        for site in report.sites.iter().take(MAX_SITES) {
            write!(
                out,
                "{:>10} {:>8}  {:<12} {:<11} {} {}",
                site.bypassed,
                site.exits.total(),
                plain(&site.syscall),
                state_name(site),
                plain(&site.object),
                plain(&site.symbol),
            )?;
            match &site.reason {
                Some(reason) => writeln!(out, ": {}", plain(reason))?,
                None => writeln!(out)?,
            }
        }
        if let more @ 1.. = report.sites.len().saturating_sub(MAX_SITES) {
            writeln!(out, "and {more} more sites, which --report lists")?;
        }
        Reasons(&report.balance.native).fmt(out)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_steer_the_terminal() {
        assert_eq!(
            super::plain("é's\x1b[2J\n\u{202e}"),
            "é's\\u{1b}[2J\\n\\u{202e}"
        );
    }
}
