//! The statistics of a target. Each is declared here once, for the text, the JSON and the metrics.

use std::collections::BTreeMap;

use underpass_abi::sys::up_totals;
use underpass_supervisor::report::{self, Balance, Exits};
use underpass_supervisor::wording;
use underpass_trial::Gain;

use crate::statistic::Value::{ByReason, One};
use crate::statistic::statistics;

/// How many of the commonest reasons for a native call the text gives.
const MAX_REASONS: usize = 3;

/// The lines of a target in `underpass status`, from the top.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Net,
    Gain,
    Calls,
    Unhooked,
    Exits,
    Declined,
    Native,
}

statistics! {
    pub struct Totals {
        threads: u64 {
            sum: add;
            metric: "threads", "Threads that are followed.", One(|it| count(it.threads));
            text: Line::Calls, |it| Some(format!("Threads: {}.", it.threads));
        }
        syscalls: u64 {
            sum: add;
            metric: "syscalls_total", "System calls that the module saw.",
                One(|it| count(it.syscalls));
        }
        bypassed: u64 {
            sum: add;
            metric: "bypassed_total", "System calls that translated code issued.",
                One(|it| count(it.bypassed));
            text: Line::Calls, |it| Some(wording::bypassed(it.bypassed, it.syscalls));
        }
        exits: Exits {
            sum: |sum, other| sum.add(*other);
            metric: "exits_total", "Runs of a trace that left for user space.",
                ByReason(|it| it.exits.named().into());
            text: Line::Exits, |it| Some(format!("Exits: {}.", wording::exits(&it.exits)));
        }
        declined: BTreeMap<String, u64> {
            sum: add_by_name;
            metric: "declined_total", "Calls at which a thread was kept native.",
                ByReason(|it| it.declined.iter().map(|(name, &calls)| (&**name, calls)).collect());
            text: Line::Declined, |it| wording::declined(&it.declined);
        }
        invalidations: u64 {
            sum: add;
            metric: "invalidations_total",
                "Times that a process lost its traces to a change of its code.",
                One(|it| count(it.invalidations));
        }
        withdrawals: u64 {
            sum: add;
            metric: "withdrawals_total", "Traces that were withdrawn.",
                One(|it| count(it.withdrawals));
        }
        warm_sites: u64 {
            sum: add;
            metric: "warm_sites_total", "Sites that got their trace from a stored profile.",
                One(|it| count(it.warm_sites));
        }
        /// Modelled, before the costs of the hook and the supervisor.
        saved_ns: Option<f64> {
            sum: |sum, other| *sum = report::sum_known([*sum, *other]);
            metric: "modelled_saved_seconds",
                "CPU time that traces saved, by the cost model, before the other costs.",
                One(|it| seconds(it.saved_ns));
        }
        /// The gains of several targets cannot be added up, so neither gain has a sum.
        #[serde(default)]
        modelled_gain_percent: Option<f64> {
            metric: "modelled_gain_ratio",
                "The gain in work for each CPU second since the target was attached, by the cost model.",
                One(|it| Some(it.modelled_gain_percent? / 100.0));
        }
        #[serde(default)]
        measured_gain: Option<Gain> {
            metric: "measured_gain_ratio",
                "The gain in work for each CPU second, as the guard has lately measured it.",
                One(|it| Some(it.measured_gain?.percent / 100.0));
            metric: "measured_gain_low_ratio", "The low end of the measured gain's 95% interval.",
                One(|it| Some(it.measured_gain?.interval[0] / 100.0));
            metric: "measured_gain_high_ratio", "The high end of the measured gain's 95% interval.",
                One(|it| Some(it.measured_gain?.interval[1] / 100.0));
            text: Line::Gain, |it| Some(gains(it.measured_gain?, it.modelled_gain_percent));
        }
        #[serde(flatten)]
        balance: Balance {
            sum: Balance::add;
            metric: "net_saved_seconds",
                "CPU time saved, by the cost model, with every cost charged. It may be negative.",
                One(|it| seconds(it.balance.net_saved_ns));
            metric: "supervisor_seconds_total", "The daemon's CPU time for the target.",
                One(|it| seconds(it.balance.supervisor_ns));
            metric: "native_calls",
                "Calls that came from user space. The unhooked ones are estimated.",
                ByReason(|it| it.balance.native.iter().map(|row| (&*row.kind, row.calls)).collect());
            text: Line::Net, |it| it.balance.net_saved_ns.map(wording::net);
            text: Line::Unhooked, |it| wording::unhooked(&it.balance, it.bypassed, it.syscalls);
            text: Line::Native, |it| Some(commonest_reasons(&it.balance));
        }
    }
}

fn add(sum: &mut u64, other: &u64) {
    *sum += other;
}

fn add_by_name(sums: &mut BTreeMap<String, u64>, others: &BTreeMap<String, u64>) {
    for (name, other) in others {
        *sums.entry(name.clone()).or_default() += other;
    }
}

fn count(count: u64) -> Option<f64> {
    Some(count as f64)
}

fn seconds(ns: Option<f64>) -> Option<f64> {
    ns.map(|ns| ns / 1e9)
}

fn gains(measured: Gain, modelled_percent: Option<f64>) -> String {
    let ([low, high], percent) = (measured.interval, measured.percent);
    let modelled = modelled_percent.map_or(String::new(), |it| format!("; modelled {it:+.1}%"));
    format!("Gain: measured {percent:+.1}% (95% interval {low:+.1}% to {high:+.1}%){modelled}.")
}

fn commonest_reasons(balance: &Balance) -> String {
    let rows = balance.native.iter().take(MAX_REASONS);
    Vec::from_iter(rows.map(wording::native)).join("\n")
}

impl From<up_totals> for Totals {
    fn from(totals: up_totals) -> Self {
        Self {
            threads: totals.threads,
            syscalls: totals.entered + totals.counts.bypassed,
            bypassed: totals.counts.bypassed,
            exits: totals.counts.into(),
            declined: report::declined(&totals),
            invalidations: totals.invalidations,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_has_its_lines_in_order_and_leaves_out_what_is_unknown() {
        let mut totals = Totals {
            threads: 1,
            syscalls: 8,
            bypassed: 2,
            declined: [("own_dispatch".into(), 3)].into(),
            ..Totals::default()
        };
        totals.balance.net_saved_ns = Some(-1e6);
        totals += &totals.clone();
        assert_eq!(
            totals.lines(),
            [
                "Net loss: 2.0 ms (modelled, with every cost charged).",
                "Threads: 2. Bypassed 4 of 16 system calls seen (25.0%, counted).",
                "Exits: none.",
                "Kept native: 6 own dispatch.",
            ]
        );
    }

    #[test]
    fn the_manual_names_every_field_and_metric() {
        let manual = include_str!("../../../docs/monitoring.md");
        let json = serde_json::to_value(Totals::default()).unwrap();
        let fields = json.as_object().unwrap().keys().map(String::as_str);
        for name in fields.chain(Totals::METRICS.iter().map(|metric| metric.name)) {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
