//! The daemon's status, for people.

use std::fmt::{self, Display, Formatter};

use comfy_table::{CellAlignment, Table, presets};
use underpass_daemon::status::{Source, Status, Target, Totals};
use underpass_supervisor::report::Site;

use crate::summary::{plain, state_name};

/// How many of a target's busiest processes are shown. `--sites` and `--json` list all.
const MAX_PROCESSES: usize = 10;

pub struct Overview<'a> {
    pub status: &'a Status,
    pub sites: bool,
}

/// What keeps everything from being accelerated, if anything does.
pub fn obstacle(status: &Status) -> Option<String> {
    match &status.module.error {
        _ if status.module.off => {
            Some("Switched off; `underpass on` allows acceleration again.".into())
        }
        Some(error) => Some(format!("Nothing can be accelerated: {}.", plain(error))),
        None => None,
    }
}

pub fn site_name(site: &Site) -> String {
    plain(&format!(
        "{} at {} in {}",
        site.syscall, site.symbol, site.object
    ))
}

pub fn site_state(site: &Site) -> String {
    match &site.reason {
        Some(reason) => format!("{}: {}", state_name(site), plain(reason)),
        None if site.warm => format!("{} from a stored profile", state_name(site)),
        None => state_name(site).into(),
    }
}

pub fn saved(ns: Option<f64>) -> String {
    match ns {
        None => "-".into(),
        Some(ns) if ns.abs() < 1e9 => format!("{:.1} ms", ns / 1e6),
        Some(ns) => format!("{:.1} s", ns / 1e9),
    }
}

impl Overview<'_> {
    fn target(&self, out: &mut Formatter<'_>, target: &Target) -> fmt::Result {
        let source = match target.source {
            Source::Config => "the configuration file",
            Source::Command => "underpass attach",
        };
        let (kind, name) = (&target.kind, plain(&target.name));
        writeln!(
            out,
            "\n{kind} {name} (policy {}, from {source})",
            target.policy
        )?;
        if let Some(reason) = &target.waiting {
            writeln!(out, "  Waiting: {}.", plain(reason))?;
        }
        if target.stale {
            writeln!(
                out,
                "  Its supervisor is not answering, so the counts are out of date."
            )?;
        }
        for line in target.totals.iter().flat_map(Totals::lines) {
            writeln!(out, "  {line}")?;
        }
        if target.processes.is_empty() {
            Ok(())
        } else {
            self.processes(out, target)
        }
    }

    fn processes(&self, out: &mut Formatter<'_>, target: &Target) -> fmt::Result {
        let shown = if self.sites {
            usize::MAX
        } else {
            MAX_PROCESSES
        };
        let mut table = Table::new();
        table.load_preset(presets::NOTHING);
        table.set_header(["pid", "bypassed", "exits", "saved (modelled)", "process"]);
        for process in target.processes.iter().take(shown) {
            table.add_row([
                process.pid.to_string(),
                process.bypassed.to_string(),
                process.exits.total().to_string(),
                saved(process.saved_ns),
                plain(&process.name),
            ]);
            for site in process.sites.iter().filter(|_| self.sites) {
                table.add_row([
                    String::new(),
                    site.bypassed.to_string(),
                    site.exits.total().to_string(),
                    saved(site.saved_ns),
                    format!("  {}: {}", site_name(site), site_state(site)),
                ]);
            }
        }
        let numbers = table.column_iter_mut().take(4);
        numbers.for_each(|column| column.set_cell_alignment(CellAlignment::Right));
        for line in table.lines() {
            writeln!(out, " {}", line.trim_end())?;
        }
        match target.processes.len().saturating_sub(shown) {
            0 => Ok(()),
            more => writeln!(out, "  and {more} more, which --sites lists"),
        }
    }
}

impl Display for Overview<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let status = self.status;
        let (used, size) = (
            status.module.arena_used.div_ceil(1024),
            status.module.arena_size >> 10,
        );
        let state = obstacle(status).unwrap_or_else(|| format!("Traces use {used} of {size} KiB."));
        writeln!(
            out,
            "underpass {} is running. {state}",
            plain(&status.version)
        )?;
        if let Some(error) = &status.config_error {
            writeln!(out, "The latest reload was refused: {}.", plain(error))?;
        }
        for one in &status.published {
            let state = match (&one.error, &one.name) {
                (None, Some(name)) => format!("loaded as {name}"),
                (error, _) => error.clone().unwrap_or_default(),
            };
            writeln!(
                out,
                "{} {}: {}.",
                one.kind,
                plain(&one.origin),
                plain(&state)
            )?;
        }
        if status.targets.is_empty() {
            writeln!(out, "No process that you may see is attached.")?;
        }
        status
            .targets
            .iter()
            .try_for_each(|target| self.target(out, target))
    }
}
