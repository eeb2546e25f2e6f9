//! What one process has done, in the terms of a report.

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_symbols::{Location, syscall_name};

use crate::context::Context;
use crate::native::Native;
use crate::report::{self, Exits, State};
use crate::site::{Site, exits, short_chains_ns};

/// A site with fewer native calls than this is not worth a name, unless it has been hot.
const FEW_CALLS: u64 = 16;

#[derive(Default)]
pub struct Statement {
    pub sites: Vec<report::Site>,
    pub native: Vec<Native>,
    /// What its traces have saved, before the cost of the hook.
    pub saved_ns: f64,
}

/// Why the calls that followed those of a site came from user space, and how many.
fn reasons(row: &up_site_census, site: Option<&Site>) -> [(&'static str, String, u64); 6] {
    let no_trace = match site {
        None => "the site has not been hot: its calls are too few, or too far from the next",
        Some(site) if site.state == State::Translated => "the site had no trace yet",
        Some(site) => site.reason.as_deref().unwrap_or("the site has no trace"),
    };
    let stops = Vec::from_iter(site.iter().flat_map(|site| &site.stops).map(String::as_str));
    let with_stops = |reason: &str| match stops[..] {
        [] => reason.into(),
        _ => format!("{reason} ({})", stops.join("; ")),
    };
    let exits = Exits::from(row.counts);
    [
        ("no_trace", no_trace.into(), row.native),
        (
            "unknown_target",
            with_stops("the path is not translated"),
            exits.unknown_target,
        ),
        (
            "unsupported",
            with_stops("the path leads to what a trace cannot do"),
            exits.unsupported,
        ),
        (
            "fault",
            "the trace met a fault, such as a page's first use".into(),
            exits.fault,
        ),
        ("signal", "a signal was due".into(), exits.signal),
        (
            "budget",
            "the path ran for too long, or the CPU was wanted".into(),
            exits.budget,
        ),
    ]
}

impl Statement {
    pub fn new(
        census: &[up_site_census],
        sites: &FxHashMap<u64, Site>,
        context: &Context,
        locate: impl FnOnce(&[u64]) -> Vec<Location>,
    ) -> Self {
        let matters =
            |row: &&up_site_census| row.native >= FEW_CALLS || sites.contains_key(&row.site);
        let rows = Vec::from_iter(census.iter().filter(matters));
        let locations = locate(&Vec::from_iter(rows.iter().map(|row| row.site)));
        let mut statement = Self {
            saved_ns: -short_chains_ns(census, &context.costs),
            ..Self::default()
        };
        for (row, location) in rows.into_iter().zip(locations) {
            let site = sites.get(&row.site);
            let syscall = syscall_name(site.map_or(row.nr, |site| site.nr));
            let reasons = reasons(row, site).into_iter().filter(|it| it.2 > 0);
            let native = reasons.map(|(kind, reason, calls)| Native {
                object: Some(location.object.clone()),
                symbol: Some(location.symbol.clone()),
                syscall: Some(syscall.clone()),
                ..Native::anywhere(kind, reason, calls)
            });
            statement.native.extend(native);
            let Some(site) = site else {
                continue;
            };
            let saved_ns = site.saved_ns(row, &context.costs);
            let hook_ns = exits(&row.counts) as f64 * context.costs.hook_ns();
            statement.saved_ns += saved_ns;
            statement.sites.push(report::Site {
                object: location.object,
                symbol: location.symbol,
                syscall,
                state: site.state,
                reason: site.reason.clone(),
                warm: site.warm,
                bypassed: row.counts.bypassed,
                exits: row.counts.into(),
                stops: site.stops.clone(),
                gain_ns: site.gain_ns,
                saved_ns: context.policy.costs().map(|_| saved_ns - hook_ns),
                code: site.code(),
            });
        }
        statement
    }
}
