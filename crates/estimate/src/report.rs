//! Applies the cost model to what was seen.

use std::time::Duration;

use serde::Serialize;
use underpass_model::Costs;
use underpass_symbols::{Location, syscall_name};

use crate::census::SiteKey;
use crate::measurements::{End, Measurements, Method, Path, median};

const SCHEMA: u32 = 1;
/// A smaller gain is within the error of the model.
pub const WORTHWHILE_PERCENT: f64 = 3.0;
/// Below this share of one CPU, there is next to no time to save.
pub const IDLE_PERCENT: f64 = 2.0;
/// What translated code adds to the original's time, over the model's figure, at worst and at best.
const OVERHEAD_RANGE: [f64; 2] = [2.0, 1.0 / 3.0];
/// What a trace executes to compare the bytes of one generated instruction.
const INSTRUCTIONS_PER_COMPARISON: f64 = 3.0;

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub schema: u32,
    pub method: Method,
    /// With ptrace: the longest that threads were traced in one go, and the bound on that.
    pub longest_stall_ms: f64,
    pub max_stall_ms: Option<f64>,
    /// Measured, unless it was given.
    pub transition_ns: f64,
    pub transition_given: bool,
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
    /// The modelled gain once all has been learned, as in a long run or a warm one.
    pub steady_gain_percent: f64,
    /// That gain for the slowest and the fastest translated code that is likely.
    pub steady_gain_range: [f64; 2],
    pub worthwhile: bool,
    /// The most promising first.
    pub sites: Vec<Site>,
}

#[derive(Debug, Serialize)]
pub struct Site {
    pub object: String,
    pub symbol: String,
    pub syscall: String,
    pub calls_per_second: f64,
    /// The median length of the paths from this site.
    pub path_instructions: u32,
    /// False if that path was not followed to its end, and is longer.
    pub path_complete: bool,
    pub gain_percent: f64,
    /// Why the site would stay native.
    pub reason: Option<String>,
}

impl Estimate {
    pub(crate) fn new(
        seen: &Measurements,
        given_ns: Option<f64>,
        max_stall: Option<Duration>,
    ) -> Self {
        let costs = Costs {
            transition_ns: given_ns.unwrap_or(seen.costs.transition_ns),
            ..seen.costs
        };
        let (calls, seconds) = (&seen.calls, seen.wall_ns / 1e9);
        let count = calls.values().fold(0.0, |sum, calls| sum + calls);
        // On the machine to predict for, each transition takes the time that was given.
        let own_ns = (seen.cpu_ns - count * seen.costs.transition_ns).max(seen.cpu_ns / 10.0);
        let cpu_ns = (own_ns + count * costs.transition_ns).max(1.0);
        let gain_ns = |site: &SiteKey| site_gain_ns(seen, site, &costs);
        let steady_ns = steady_ns(seen, &costs);
        let paying = seen.paths.iter().filter(|(site, _)| gain_ns(site) > 0.0);
        let learned = paying
            .map(|(_, paths)| median(paths).instructions as usize)
            .sum();
        let saved_ns = costs.first_run_ns(cpu_ns, steady_ns, learned).max(0.0);
        let percent = |ns: f64| 100.0 * ns / (cpu_ns - steady_ns);
        let steady_gain_range = OVERHEAD_RANGE.map(|factor| {
            let slowdown = 1.0 + (costs.slowdown - 1.0) * factor;
            let ns = self::steady_ns(seen, &Costs { slowdown, ..costs });
            100.0 * ns / (cpu_ns - ns)
        });

        let site = |(key, &calls): (&SiteKey, &f64)| {
            let paths = seen.paths.get(key);
            let Location { object, symbol } = seen.names.get(key)?.clone();
            let (median, gain) = (paths.map(|paths| median(paths)), gain_ns(key));
            Some(Site {
                object,
                symbol,
                syscall: syscall_name(key.call),
                calls_per_second: calls / seconds,
                path_instructions: median.map_or(0, |path| path.instructions),
                path_complete: median.is_some_and(|path| path.end == End::Call),
                gain_percent: percent(calls * gain.max(0.0)),
                reason: (gain <= 0.0).then(|| {
                    paths.map_or("none of its paths was measured".into(), |it| objection(it))
                }),
            })
        };
        let mut sites: Vec<_> = calls.iter().filter_map(site).collect();
        sites.sort_by(|a, b| {
            let by_rate = b.calls_per_second.total_cmp(&a.calls_per_second);
            b.gain_percent.total_cmp(&a.gain_percent).then(by_rate)
        });

        let (cpu_percent, gain_percent) = (
            100.0 * seen.cpu_ns / seen.wall_ns,
            100.0 * saved_ns / (cpu_ns - saved_ns),
        );
        Self {
            schema: SCHEMA,
            method: seen.method,
            longest_stall_ms: seen.longest_stall_ns / 1e6,
            max_stall_ms: max_stall
                .filter(|_| seen.method == Method::Ptrace)
                .map(|it| it.as_secs_f64() * 1e3),
            transition_ns: costs.transition_ns,
            transition_given: given_ns.is_some(),
            break_even_instructions: (costs.break_even_ns() / costs.instruction_ns) as u32,
            seconds,
            cpu_percent,
            calls_per_second: count / seconds,
            rates_counted: seen.rates_counted,
            gain_percent,
            steady_gain_percent: percent(steady_ns),
            steady_gain_range,
            worthwhile: percent(steady_ns) >= WORTHWHILE_PERCENT && cpu_percent >= IDLE_PERCENT,
            sites,
        }
    }
}

fn site_gain_ns(seen: &Measurements, site: &SiteKey, costs: &Costs) -> f64 {
    let paths = seen.paths.get(site);
    paths.map_or(0.0, |paths| mean_gain_ns(paths, costs))
}

/// The time saved once all is learned. A call that is not bypassed goes through the module's hook.
fn steady_ns(seen: &Measurements, costs: &Costs) -> f64 {
    let net_ns = |(site, &calls): (_, &f64)| match site_gain_ns(seen, site, costs) {
        gain if gain > 0.0 => calls * gain,
        _ => -(calls * costs.hook_ns()),
    };
    seen.calls.iter().map(net_ns).sum::<f64>().max(0.0)
}

fn mean_gain_ns(paths: &[Path], costs: &Costs) -> f64 {
    let gain = |path: &Path| {
        let ns = f64::from(path.instructions) * costs.instruction_ns;
        let comparing_ns =
            f64::from(path.generated) * INSTRUCTIONS_PER_COMPARISON * costs.instruction_ns;
        match path.end {
            End::Call if costs.gain_ns(ns) >= comparing_ns => costs.gain_ns(ns) - comparing_ns,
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
