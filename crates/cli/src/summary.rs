//! A run's report, for people.

use std::fmt::{self, Display, Formatter};

use underpass_supervisor::report::{Balance, Exits, Native, Report, Site, State};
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

pub fn counted<'a>(counts: impl IntoIterator<Item = (&'a str, u64)>) -> Option<String> {
    let present = counts.into_iter().filter(|(_, count)| *count > 0);
    let parts =
        Vec::from_iter(present.map(|(name, count)| format!("{count} {}", name.replace('_', " "))));
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub fn exits(exits: &Exits) -> String {
    counted(exits.named()).unwrap_or_else(|| "none".into())
}

/// A net figure in words, so that a loss cannot be read as a saving.
pub fn net(saved_ns: f64) -> String {
    let word = if saved_ns < 0.0 { "loss" } else { "saving" };
    format!(
        "Net {word}: {:.1} ms (modelled, with every cost charged).",
        saved_ns.abs() / 1e6
    )
}

/// The share of all calls that was bypassed, if the module did not see them all.
pub fn unhooked(balance: &Balance, bypassed: u64, seen: u64) -> Option<String> {
    let calls = Some(balance.unhooked_calls).filter(|&calls| calls > 0)?;
    let percent = 100.0 * bypassed as f64 / (seen + calls) as f64;
    Some(format!(
        "About {calls} more were made unhooked, so {percent:.1}% of all (estimated)."
    ))
}

/// A number of calls, and why they stayed native.
pub fn reason(row: &Native) -> (String, String) {
    let about = if row.estimated { "~" } else { "" };
    let place = match (&row.syscall, &row.object, &row.symbol) {
        (Some(call), Some(object), Some(symbol)) => format!("after {call} at {object} {symbol}: "),
        _ => String::new(),
    };
    (
        format!("{about}{}", row.calls),
        plain(&(place + &row.reason)),
    )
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
        let percent = 100.0 * report.bypassed as f64 / report.syscalls.max(1) as f64;
        writeln!(
            out,
            "Bypassed {} of {} system calls seen ({percent:.1}%, counted).",
            report.bypassed, report.syscalls
        )?;
        if let Some(line) = unhooked(&report.balance, report.bypassed, report.syscalls) {
            writeln!(out, "{line}")?;
        }
        writeln!(out, "Exits: {}.", exits(&report.exits))?;
        if let Some(declined) = counted(
            report
                .declined
                .iter()
                .map(|(name, count)| (&**name, *count)),
        ) {
            writeln!(out, "Kept native: {declined}.")?;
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
