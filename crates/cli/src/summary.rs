//! A run's report, for people.

use std::fmt::{self, Display, Formatter};

use underpass_supervisor::report::{Exits, Report, Site, State};
pub use underpass_symbols::plain;

const MAX_SITES: usize = 12;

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

pub struct Summary<'a>(pub &'a Report);

impl Display for Summary<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        if let Some(reason) = &report.reason {
            return writeln!(out, "Not accelerated: {}", plain(reason));
        }
        let percent = 100.0 * report.bypassed as f64 / report.syscalls.max(1) as f64;
        writeln!(
            out,
            "Bypassed {} of {} system calls seen ({percent:.1}%, counted).",
            report.bypassed, report.syscalls
        )?;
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
        match report.sites.len().saturating_sub(MAX_SITES) {
            0 => Ok(()),
            more => writeln!(out, "and {more} more sites, which --report lists"),
        }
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
