//! Watches with ptrace. That slows a program down many times over, so each round has three parts:
//! the program runs untouched while the kernel's counters are read, then its calls are counted by
//! site, and then a few paths are single-stepped. Only the first part supplies times.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use underpass_model::{Calibration, Costs};
use underpass_symbols::Location;
use underpass_target::{Subject, family};
use underpass_tracer::{Observer, Thread, Waiter, follow};

use crate::census::{Census, SiteKey, Tally};
use crate::counters::Snapshot;
use crate::error::Error;
use crate::measurements::{Measurements, Method, Path, is_enough, median};
use crate::paths::Stepper;
use crate::signals::Signals;
use crate::{access, rates};

/// The undisturbed time doubles each round, so that short programs are caught too.
const FIRST_WINDOW: Duration = Duration::from_millis(4);
const LAST_WINDOW: Duration = Duration::from_millis(256);
/// A program that tracing does not slow down must not spend its life in the first rounds.
const TRACING_PER_WINDOW: u32 = 4;
const MAX_TRACING: Duration = Duration::from_millis(100);
const MAX_THREADS: usize = 16;
const PATHS_PER_ROUND: usize = 4;
const PATHS_PER_SITE: usize = 24;
const STEPS_PER_SITE: u32 = 20_000;
/// With no bound on stalls, one path may hold its thread up for this long.
const MAX_WALK: Duration = Duration::from_secs(1);
/// With a bound on stalls, threads run untouched for this many times that bound between two spells
/// of tracing.
const REST_PER_STALL: u32 = 4;

pub struct Round {
    pub wall_ns: f64,
    /// The CPU time of all busy threads, over that of the ones that were traced.
    pub scale: f64,
    pub tallies: Vec<Tally>,
}

#[derive(Default)]
pub struct Observation {
    pub calibration: Calibration,
    pub rounds: Vec<Round>,
    pub names: BTreeMap<SiteKey, Location>,
    pub paths: BTreeMap<SiteKey, Vec<Path>>,
    /// Includes threads and children that ended before they could be traced.
    family_cpu_ns: f64,
    refused: Option<Thread>,
    max_stall: Option<Duration>,
    longest_stall: Duration,
}

impl Round {
    /// Brings a thread's figures to the round's length, and has it stand in for untraced ones.
    pub fn weight(&self, tally: &Tally) -> f64 {
        self.scale * self.wall_ns / tally.free.wall_ns
    }
}

pub fn observe(
    subject: &Subject,
    duration: Duration,
    max_stall: Option<Duration>,
    signals: &mut Signals,
) -> Result<Measurements, Error> {
    let mut seen = Observation {
        max_stall,
        ..Observation::default()
    };
    let start = Instant::now();
    let mut window = max_stall.map_or(FIRST_WINDOW, |stall| stall * REST_PER_STALL);
    while (start.elapsed() < duration || !seen.is_enough()) && seen.round(subject, window, signals)
    {
        window = LAST_WINDOW.min(window * 2).max(window);
    }
    let none_traced = seen.rounds.iter().all(|round| round.tallies.is_empty());
    if let Some(thread) = seen.refused.filter(|_| none_traced && seen.is_enough()) {
        return Err(access::refusal(thread.pid));
    }

    let costs = seen.calibration.finish();
    let (calls, rates_counted) = calls_by_site(&seen, &costs);
    Ok(Measurements {
        wall_ns: seen.wall_ns(),
        cpu_ns: seen.cpu_ns(),
        calls,
        rates_counted,
        longest_stall_ns: seen.longest_stall.as_nanos() as f64,
        names: seen.names,
        paths: seen.paths,
        ..Measurements::new(Method::Ptrace, costs)
    })
}

impl Observation {
    pub fn wall_ns(&self) -> f64 {
        self.rounds.iter().map(|round| round.wall_ns).sum()
    }

    pub fn cpu_ns(&self) -> f64 {
        let traced = self
            .tallies()
            .map(|(tally, weight)| tally.free.cpu_ns * weight);
        self.family_cpu_ns.max(traced.sum())
    }

    pub fn tallies(&self) -> impl Iterator<Item = (&Tally, f64)> {
        self.rounds.iter().flat_map(|round| {
            round
                .tallies
                .iter()
                .map(|tally| (tally, round.weight(tally)))
        })
    }

    fn needs_paths(&self, site: &SiteKey) -> bool {
        let paths = self.paths.get(site).map_or(&[][..], Vec::as_slice);
        let steps: u32 = paths.iter().map(|path| path.instructions).sum();
        paths.len() < PATHS_PER_SITE && steps < STEPS_PER_SITE
    }

    fn is_enough(&self) -> bool {
        is_enough(self.cpu_ns(), self.wall_ns())
    }

    /// Returns false if there can be no further round.
    fn round(&mut self, subject: &Subject, window: Duration, signals: &mut Signals) -> bool {
        self.calibration.sample();
        let before = Snapshot::take(subject);
        signals.sleep(window);
        let after = Snapshot::take(subject);
        if signals.interrupted() || !subject.is_alive() {
            return false;
        }

        let (threads, scale) = busiest(&before, &after);
        // A path may be begun at the very end of `tracing`, so the two times together must fit in
        // the bound.
        let (tracing, max_walk) = match self.max_stall {
            Some(stall) => (stall * 3 / 10, stall * 6 / 10),
            None => (MAX_TRACING.min(window * TRACING_PER_WINDOW), MAX_WALK),
        };
        let mut census = Census::new(&before);
        let (refused, stall) = timed_follow(&threads, tracing, signals, &mut census);
        self.longest_stall = self.longest_stall.max(stall);
        for (site, pid) in census.owners {
            self.names.entry(site).or_insert_with(|| site.locate(pid));
        }
        let tallies = census.tallies;
        // A thread that has just ended is refused too.
        let mut refused = refused.into_iter();
        self.refused = refused
            .find(|thread| family::is_alive(thread.tid))
            .or(self.refused);

        let sites = tallies.iter().flat_map(|tally| &tally.calls);
        let wanted: BTreeMap<_, _> = sites
            .filter(|(site, _)| self.needs_paths(site))
            .map(|(site, &calls)| (*site, PATHS_PER_ROUND.min(calls as usize)))
            .collect();
        if !wanted.is_empty() {
            signals.sleep(self.max_stall.unwrap_or_default() * REST_PER_STALL);
        }
        if !wanted.is_empty() && !signals.interrupted() {
            let mut stepper = Stepper::new(&threads, wanted, &mut self.paths, max_walk);
            let (_, stall) = timed_follow(&threads, tracing, signals, &mut stepper);
            self.longest_stall = self.longest_stall.max(stall);
        }

        self.family_cpu_ns += (after.cpu_ns - before.cpu_ns).max(0.0);
        self.rounds.push(Round {
            wall_ns: (after.at - before.at).as_nanos() as f64,
            scale,
            tallies,
        });
        true
    }
}

/// Returns the threads that the kernel refused, and how long the others were traced.
fn timed_follow(
    threads: &[Thread],
    duration: Duration,
    signals: &mut Signals,
    observer: &mut impl Observer,
) -> (Vec<Thread>, Duration) {
    let start = Instant::now();
    (
        follow(threads, duration, signals, observer),
        start.elapsed(),
    )
}

/// The threads to trace, and the round's scale. Idle threads are never touched.
fn busiest(before: &Snapshot, after: &Snapshot) -> (Vec<Thread>, f64) {
    let busy = after.threads.iter().filter_map(|(&thread, counters)| {
        let cpu_ns = counters.since(&before.of(thread)).cpu_ns;
        (cpu_ns > 0.0 || counters.running).then_some((thread, cpu_ns.max(1.0)))
    });
    let mut busy: Vec<_> = busy.collect();
    busy.sort_by(|a, b| b.1.total_cmp(&a.1));
    let total = |threads: &[(Thread, f64)]| threads.iter().map(|(_, ns)| ns).sum::<f64>().max(1.0);
    let all = total(&busy);
    busy.truncate(MAX_THREADS);
    (
        busy.iter().map(|(thread, _)| *thread).collect(),
        all / total(&busy),
    )
}

/// The calls in the undisturbed time, and whether most were derived from the kernel's counters.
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
