//! Applies the cost model to what was seen.

use std::collections::BTreeMap;

use serde::Serialize;
use underpass_model::Costs;
use underpass_symbols::{Location, syscall_name};

use crate::census::SiteKey;
use crate::observe::Observation;
use crate::paths::{End, Path};
use crate::rates;

const SCHEMA: u32 = 1;
/// A smaller gain is within the error of the model.
pub const WORTHWHILE_PERCENT: f64 = 3.0;
/// Below this share of one CPU, there is next to no time to save.
pub const IDLE_PERCENT: f64 = 2.0;

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub schema: u32,
    /// Measured.
    pub transition_ns: f64,
    /// Modelled: the longest path that pays.
    pub break_even_instructions: u32,
    /// The time for which the program was watched without being traced.
    pub seconds: f64,
    pub cpu_percent: f64,
    pub calls_per_second: f64,
    /// Most of the rate comes from the kernel's counters, and is not inferred from times.
    pub rates_counted: bool,
    /// Modelled: how much more work the same CPU time would do, in a first run as long as this one.
    pub gain_percent: f64,
    /// The same once all has been learned, as in a long run or a warm one.
    pub steady_gain_percent: f64,
    pub worthwhile: bool,
    /// Those whose paths were measured, the most promising first.
    pub sites: Vec<Site>,
}

#[derive(Debug, Serialize)]
pub struct Site {
    pub object: String,
    pub symbol: String,
    pub syscall: String,
    pub calls_per_second: f64,
    /// The median.
    pub path_instructions: u32,
    /// False if that path was not followed to its end, and is longer.
    pub path_complete: bool,
    pub gain_percent: f64,
    /// Why the site would stay native.
    pub reason: Option<String>,
}

impl Estimate {
    pub(crate) fn new(seen: &Observation, costs: Costs) -> Self {
        let (calls, rates_counted) = calls_by_site(seen, &costs);
        let (seconds, cpu_ns) = (seen.wall_ns() / 1e9, seen.cpu_ns().max(1.0));
        let gain_ns = |site| {
            seen.paths
                .get(site)
                .map_or(0.0, |paths| mean_gain_ns(paths, &costs))
        };
        // A call that is not bypassed goes through the module's hook.
        let net_ns = calls.iter().map(|(site, calls)| match gain_ns(site) {
            gain if gain > 0.0 => calls * gain,
            _ => -calls * costs.hook_ns(),
        });
        let steady_ns = net_ns.sum::<f64>().max(0.0);
        let paying = seen.paths.iter().filter(|(site, _)| gain_ns(site) > 0.0);
        let learned = paying
            .map(|(_, paths)| median(paths).instructions as usize)
            .sum();
        let saved_ns = costs.first_run_ns(cpu_ns, steady_ns, learned).max(0.0);
        let percent = |ns: f64| 100.0 * ns / (cpu_ns - steady_ns);

        let site = |(key, &calls): (&SiteKey, &f64)| {
            let paths = seen.paths.get(key)?;
            let (Location { object, symbol }, median) =
                (seen.names.get(key)?.clone(), median(paths));
            let gain = mean_gain_ns(paths, &costs);
            Some(Site {
                object,
                symbol,
                syscall: syscall_name(key.call),
                calls_per_second: calls / seconds,
                path_instructions: median.instructions,
                path_complete: median.end == End::Call,
                gain_percent: percent(calls * gain.max(0.0)),
                reason: (gain <= 0.0).then(|| objection(paths)),
            })
        };
        let mut sites: Vec<_> = calls.iter().filter_map(site).collect();
        sites.sort_by(|a, b| {
            let by_rate = b.calls_per_second.total_cmp(&a.calls_per_second);
            b.gain_percent.total_cmp(&a.gain_percent).then(by_rate)
        });

        let (cpu_percent, gain_percent) = (
            100.0 * cpu_ns / seen.wall_ns(),
            100.0 * saved_ns / (cpu_ns - saved_ns),
        );
        Self {
            schema: SCHEMA,
            transition_ns: costs.transition_ns,
            break_even_instructions: (costs.break_even_ns() / costs.instruction_ns) as u32,
            seconds,
            cpu_percent,
            calls_per_second: calls.values().fold(0.0, |sum, calls| sum + calls) / seconds,
            rates_counted,
            gain_percent,
            steady_gain_percent: percent(steady_ns),
            worthwhile: percent(steady_ns) >= WORTHWHILE_PERCENT && cpu_percent >= IDLE_PERCENT,
            sites,
        }
    }
}

/// The calls in the undisturbed time, and whether counters stand behind most of them.
fn calls_by_site(seen: &Observation, costs: &Costs) -> (BTreeMap<SiteKey, f64>, bool) {
    let (user, system) = seen
        .tallies()
        .fold((0.0, 0.0), |(user, system), (tally, _)| {
            (
                user + tally.free.user_ticks,
                system + tally.free.system_ticks,
            )
        });
    // Half a tick each, so that a program too short to have been sampled gets an even split.
    let user_share = (user + 0.5) / (user + system + 1.0);
    let path_ns = |site| match seen.paths.get(site) {
        Some(paths) => f64::from(median(paths).instructions) * costs.instruction_ns,
        None => costs.break_even_ns(),
    };

    let (mut by_site, mut counted_lead) = (BTreeMap::new(), 0.0);
    for (tally, weight) in seen.tallies() {
        let paths_ns = tally
            .calls
            .iter()
            .map(|(site, &calls)| path_ns(site) * f64::from(calls));
        let (factor, counted) = rates::factor(tally, paths_ns.sum(), user_share, costs);
        for (&site, &calls) in &tally.calls {
            let calls = f64::from(calls) * factor * weight;
            *by_site.entry(site).or_default() += calls;
            counted_lead += if counted { calls } else { -calls };
        }
    }
    (by_site, counted_lead > 0.0)
}

fn median(paths: &[Path]) -> &Path {
    let mut sorted: Vec<_> = paths.iter().collect();
    sorted.sort_by_key(|path| path.instructions);
    sorted[sorted.len() / 2]
}

fn mean_gain_ns(paths: &[Path], costs: &Costs) -> f64 {
    let gain = |path: &Path| {
        let ns = f64::from(path.instructions) * costs.instruction_ns;
        match path.end {
            End::Call if ns <= costs.break_even_ns() => costs.gain_ns(ns),
            // A trace exits where it could no longer pay.
            _ => -costs.exit_loss_ns(ns.min(costs.break_even_ns())),
        }
    };
    paths.iter().map(gain).sum::<f64>() / paths.len() as f64
}

fn objection(paths: &[Path]) -> String {
    let obstacles = paths.iter().filter_map(|path| match &path.end {
        End::Obstacle(obstacle) => Some(obstacle),
        _ => None,
    });
    match obstacles.collect::<Vec<_>>()[..] {
        ref obstacles @ [first, ..] if obstacles.len() * 3 >= paths.len() => first.clone(),
        _ => "long paths outweigh the gain".into(),
    }
}
