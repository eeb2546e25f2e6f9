//! The rounds of a watch.

use std::collections::BTreeMap;
use std::path::Path as FilePath;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use underpass_symbols::Location;

use crate::calibration::Calibration;
use crate::census::{Census, SiteKey, Tally};
use crate::counters::{Snapshot, Thread};
use crate::paths::{Path, Stepper};
use crate::signals::Signals;
use crate::{Error, access, family, tracer};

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
/// Either is enough to judge by: some work, or a long time with none.
const ENOUGH_CPU_NS: f64 = 5e6;
const ENOUGH_WALL_NS: f64 = 2e8;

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
}

impl Round {
    /// Brings a thread's figures to the round's length, and has it stand in for untraced ones.
    pub fn weight(&self, tally: &Tally) -> f64 {
        self.scale * self.wall_ns / tally.free.wall_ns
    }
}

pub fn observe(root: Pid, duration: Duration) -> Result<Observation, Error> {
    if !FilePath::new("/proc/self/schedstat").exists() {
        return Err(Error::NoSchedstat);
    }
    let mut signals = Signals::hold().map_err(Error::Signals)?;
    let mut seen = Observation::default();
    let (start, mut window) = (Instant::now(), FIRST_WINDOW);
    while (start.elapsed() < duration || !seen.is_enough())
        && seen.round(root, window, &mut signals)
    {
        window = LAST_WINDOW.min(window * 2);
    }

    let none_traced = seen.rounds.iter().all(|round| round.tallies.is_empty());
    match seen.refused {
        Some(thread) if none_traced && seen.is_enough() => Err(access::refusal(thread.pid)),
        _ if seen.is_enough() => Ok(seen),
        _ if signals.interrupted() => Err(Error::Interrupted),
        _ => Err(Error::ExitedEarly),
    }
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
        self.cpu_ns() >= ENOUGH_CPU_NS || self.wall_ns() >= ENOUGH_WALL_NS
    }

    /// Returns false if there can be no further round.
    fn round(&mut self, root: Pid, window: Duration, signals: &mut Signals) -> bool {
        self.calibration.sample();
        let before = Snapshot::take(root);
        let end = Instant::now() + window;
        while Instant::now() < end && !signals.interrupted() {
            signals.wait(end);
        }
        let after = Snapshot::take(root);
        if signals.interrupted() || !family::is_alive(root) {
            return false;
        }

        let (threads, scale) = busiest(&before, &after);
        let tracing = MAX_TRACING.min(window * TRACING_PER_WINDOW);
        let mut census = Census::new(&before, &mut self.names);
        let refused = tracer::follow(&threads, tracing, signals, &mut census);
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
        if !wanted.is_empty() && !signals.interrupted() {
            tracer::follow(
                &threads,
                tracing,
                signals,
                &mut Stepper::new(wanted, &mut self.paths),
            );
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
