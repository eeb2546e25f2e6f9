//! The JSON report of a run. `docs/run.md` describes each field.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use underpass_abi::sys::*;
use underpass_model::Costs;

pub use crate::decline::{decline_cause, declined};
pub use crate::native::Native;
use crate::native::Natives;

pub const SCHEMA: u32 = 1;
/// Further sites count only in the totals. Generated code has a new address in every process.
const MAX_SITES: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub accelerated: bool,
    pub reason: Option<String>,
    pub syscalls: u64,
    pub bypassed: u64,
    pub first_bypassed: Option<u64>,
    pub exits: Exits,
    pub declined: BTreeMap<String, u64>,
    pub invalidations: u64,
    pub transition_ns: Option<f64>,
    #[serde(flatten)]
    pub balance: Balance,
    pub sites: Vec<Site>,
}

/// What acceleration has come to, with every cost charged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Balance {
    /// Modelled: the savings, less the hook, the exits and the supervisor's CPU time.
    pub net_saved_ns: Option<f64>,
    /// Measured: the CPU time of the supervisor, and of the threads that it followed.
    pub supervisor_ns: Option<f64>,
    pub cpu_ns: Option<f64>,
    /// Estimated: the calls that the module did not see, and that `syscalls` leaves out.
    pub unhooked_calls: u64,
    pub native: Vec<Native>,
}

impl Balance {
    /// Modelled: how much more work the same CPU time has done than it would have natively.
    pub fn gain_percent(&self) -> Option<f64> {
        let spent_ns = self.cpu_ns? + self.supervisor_ns?;
        (spent_ns > 0.0).then_some(100.0 * self.net_saved_ns? / spent_ns)
    }

    pub fn add(&mut self, other: &Self) {
        self.net_saved_ns = sum_known([self.net_saved_ns, other.net_saved_ns]);
        self.supervisor_ns = sum_known([self.supervisor_ns, other.supervisor_ns]);
        self.cpu_ns = sum_known([self.cpu_ns, other.cpu_ns]);
        self.unhooked_calls += other.unhooked_calls;
        let mut rows = Natives::default();
        (self.native.drain(..).chain(other.native.clone())).for_each(|row| rows.add(row));
        self.native = rows.sorted();
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exits {
    pub unknown_target: u64,
    pub unsupported: u64,
    pub fault: u64,
    pub signal: u64,
    pub budget: u64,
}

/// In the order in which one process's state hides another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Declined,
    Withdrawn,
    Translated,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub object: String,
    pub symbol: String,
    pub syscall: String,
    pub state: State,
    pub reason: Option<String>,
    /// Its first trace came from a stored profile.
    #[serde(default)]
    pub warm: bool,
    pub bypassed: u64,
    pub exits: Exits,
    pub stops: BTreeSet<String>,
    /// The modelled gain of each of its calls, from the gaps that made it hot.
    pub gain_ns: Option<f64>,
    /// The modelled gain of all its runs, less the loss of its exits.
    pub saved_ns: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<Line>,
}

/// An original instruction, and what the trace has for it from `offset` on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub address: u64,
    /// The symbol and object, where control arrives from another function.
    pub function: Option<String>,
    pub original: String,
    pub offset: u32,
    pub translated: Vec<String>,
}

impl From<up_counts> for Exits {
    fn from(counts: up_counts) -> Self {
        let of = |kind: up_exit| counts.exits[kind as usize];
        Self {
            unknown_target: of(UP_EXIT_UNKNOWN_TARGET),
            unsupported: of(UP_EXIT_UNSUPPORTED),
            fault: of(UP_EXIT_FAULT),
            signal: of(UP_EXIT_SIGNAL),
            budget: of(UP_EXIT_BUDGET),
        }
    }
}

impl Exits {
    pub fn named(&self) -> [(&'static str, u64); 5] {
        [
            ("unknown target", self.unknown_target),
            ("unsupported", self.unsupported),
            ("fault", self.fault),
            ("signal", self.signal),
            ("budget", self.budget),
        ]
    }

    pub fn total(&self) -> u64 {
        self.named().iter().map(|(_, count)| count).sum()
    }

    pub fn add(&mut self, other: Self) {
        self.unknown_target += other.unknown_target;
        self.unsupported += other.unsupported;
        self.fault += other.fault;
        self.signal += other.signal;
        self.budget += other.budget;
    }
}

/// None if no figure is known.
pub fn sum_known(figures: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    figures.into_iter().flatten().reduce(|sum, one| sum + one)
}

/// Sites by their place in a file, so that many processes of one program make one row.
#[derive(Default)]
pub(crate) struct Sites {
    rows: BTreeMap<(String, String, String), Site>,
    /// Also of those for which there was no room.
    pub saved_ns: f64,
}

impl Sites {
    pub fn add(&mut self, mut site: Site) {
        self.saved_ns += site.saved_ns.unwrap_or(0.0);
        let key = (
            site.object.clone(),
            site.symbol.clone(),
            site.syscall.clone(),
        );
        if let Some(mut other) = self.rows.remove(&key) {
            if (other.state, other.bypassed) > (site.state, site.bypassed) {
                std::mem::swap(&mut site, &mut other);
            }
            site.bypassed += other.bypassed;
            site.warm |= other.warm;
            site.saved_ns = sum_known([site.saved_ns, other.saved_ns]);
            site.exits.add(other.exits);
            site.stops.extend(other.stops);
        }
        if self.rows.len() < MAX_SITES {
            self.rows.insert(key, site);
        }
    }
}

impl Report {
    pub(crate) fn accelerated(
        totals: &up_totals,
        costs: Option<Costs>,
        sites: Sites,
        balance: Balance,
    ) -> Self {
        let mut sites = Vec::from_iter(sites.rows.into_values());
        sites.sort_by_key(|site| std::cmp::Reverse(site.bypassed));
        Self {
            schema: SCHEMA,
            accelerated: true,
            reason: None,
            syscalls: totals.entered + totals.counts.bypassed,
            bypassed: totals.counts.bypassed,
            first_bypassed: Some(totals.first_bypassed).filter(|&number| number != 0),
            exits: totals.counts.into(),
            declined: declined(totals),
            invalidations: totals.invalidations,
            transition_ns: costs.map(|costs| costs.transition_ns),
            balance,
            sites,
        }
    }

    pub(crate) fn native(reason: String) -> Self {
        Self {
            accelerated: false,
            reason: Some(reason),
            ..Self::accelerated(
                &up_totals::default(),
                None,
                Sites::default(),
                Balance::default(),
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_report_opens_whole() {
        let text = include_str!("../../../tests/released/report.json");
        let report: Report = serde_json::from_str(text).unwrap();
        let (before, after) = (
            serde_json::from_str::<serde_json::Value>(text),
            serde_json::to_value(report),
        );
        for (name, value) in before.unwrap().as_object().unwrap() {
            assert_eq!(&after.as_ref().unwrap()[name], value, "{name}");
        }
    }
}
