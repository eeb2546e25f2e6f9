//! Watches through perf events, which stop no thread. That takes privilege.
//!
//! Every call is counted. In each round a short *burst* of each thread's calls is sampled too, which
//! gives their mix by site, and the time from each call's return to the next call.

mod events;

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use nix::unistd::{Pid, gettid};
use underpass_model::{Calibration, null_call_ns};
use underpass_target::Subject;
use underpass_tracer::{Thread, Waiter};

use crate::census::SiteKey;
use crate::counters::Snapshot;
use crate::measurements::{End, Measurements, Method, Path, unchained};
use crate::signals::Signals;
use events::{BURST, Call, Events, Tracepoints};

const ROUND: Duration = Duration::from_millis(200);
/// Each thread's events take three descriptors. The busiest threads stand in for the others.
const MAX_THREADS: usize = 256;
const MAX_PATHS_PER_SITE: usize = 20_000;

/// What the events themselves cost, measured on this process's own calls.
struct Overhead {
    /// What counting adds to each call, and what sampling adds on top of that.
    count_ns: f64,
    sample_ns: f64,
    /// The part that lies between a call's return and the next call.
    gap_ns: f64,
}

/// All the calls of one such measurement fit into one burst.
fn call_ns() -> f64 {
    null_call_ns(8, BURST as u32 / 10)
}

pub struct Sampler {
    tracepoints: Tracepoints,
    overhead: Overhead,
    calibration: Calibration,
    /// Events on this thread, which keep the tracepoints on, since switching those is slow.
    _own_events: Events,
    threads: BTreeMap<Thread, Events>,
}

impl Sampler {
    /// Fails if this kernel, or this user, has no perf events for system calls.
    pub fn new() -> io::Result<Self> {
        let tracepoints = Tracepoints::find()?;
        // Measured before the tracepoints are on, since they slow every call on the machine.
        let (calibration, native_ns) = (Calibration::settled(), call_ns());
        let mut events = Events::open(tracepoints, gettid())?;
        let counted_ns = call_ns();
        events.start_burst();
        let sampled_ns = call_ns();
        let mut gaps = Vec::from_iter(events.end_burst().iter().filter_map(|it| it.gap_ns));
        gaps.sort_unstable();
        let gap = gaps
            .get(gaps.len() / 2)
            .ok_or(io::Error::other("they gave no samples"))?;
        Ok(Self {
            tracepoints,
            overhead: Overhead {
                count_ns: (counted_ns - native_ns).max(0.0),
                sample_ns: (sampled_ns - counted_ns).max(0.0),
                gap_ns: gap.0 as f64,
            },
            calibration,
            _own_events: events,
            threads: BTreeMap::new(),
        })
    }

    /// Gives events to the threads that have run the longest.
    fn choose_threads(&mut self, snapshot: &Snapshot) {
        let mut chosen = Vec::from_iter(&snapshot.threads);
        chosen.sort_by(|a, b| b.1.cpu_ns().total_cmp(&a.1.cpu_ns()));
        chosen.truncate(MAX_THREADS);
        self.threads
            .retain(|thread, _| chosen.iter().any(|it| it.0 == thread));
        for (&thread, _) in chosen {
            // A thread that has just ended has no events.
            if !self.threads.contains_key(&thread)
                && let Ok(events) = Events::open(self.tracepoints, thread.tid)
            {
                self.threads.insert(thread, events);
            }
        }
    }

    fn path(&self, call: &Call) -> Option<Path> {
        let (gap_ns, next) = call.gap_ns?;
        let ns = (gap_ns as f64 - self.overhead.gap_ns).max(0.0);
        Some(Path {
            instructions: (ns / self.calibration.costs().instruction_ns) as u32,
            generated: 0,
            end: unchained(call.site.call)
                .or_else(|| unchained(next))
                .unwrap_or(End::Call),
        })
    }

    /// Adds one thread's round, in which it stands for `scale` threads.
    fn add(&self, seen: &mut Measurements, pid: Pid, count: u64, burst: &[Call], scale: f64) {
        let Overhead {
            count_ns,
            sample_ns,
            ..
        } = self.overhead;
        seen.cpu_ns -= count as f64 * count_ns + burst.len() as f64 * sample_ns;
        for call in burst {
            let site: SiteKey = call.site;
            *seen.calls.entry(site).or_default() += scale * count as f64 / burst.len() as f64;
            seen.names.entry(site).or_insert_with(|| site.locate(pid));
            let paths = seen.paths.entry(site).or_default();
            if paths.len() < MAX_PATHS_PER_SITE {
                paths.extend(self.path(call));
            }
        }
    }

    /// Returns the counters at its end, or `None` if there can be no further round.
    fn round(
        &mut self,
        subject: &Subject,
        signals: &mut Signals,
        seen: &mut Measurements,
    ) -> Option<Snapshot> {
        let before = Snapshot::take(subject);
        for events in self.threads.values_mut() {
            events.take_count();
            events.start_burst();
        }
        let start = Instant::now();
        signals.sleep(ROUND);
        let taken = self
            .threads
            .iter_mut()
            .map(|(it, events)| (*it, events.take_count(), events.end_burst()));
        let (taken, wall_ns) = (Vec::from_iter(taken), start.elapsed().as_nanos() as f64);
        let after = Snapshot::take(subject);
        if !subject.is_alive() {
            return None;
        }

        let cpu_ns = |has_events: bool| -> f64 {
            let threads = after.threads.iter();
            let threads = threads.filter(|it| self.threads.contains_key(it.0) == has_events);
            threads
                .map(|(&thread, now)| now.since(&before.of(thread)).cpu_ns)
                .sum()
        };
        let scale = 1.0 + cpu_ns(false) / cpu_ns(true).max(1.0);
        let share = wall_ns / (after.at - before.at).as_nanos() as f64;
        let all_ns = share * (after.cpu_ns - before.cpu_ns).max(0.0);
        let least_ns = seen.cpu_ns + all_ns / 2.0;
        (seen.wall_ns, seen.cpu_ns) = (seen.wall_ns + wall_ns, seen.cpu_ns + all_ns);
        for (thread, count, burst) in taken {
            self.add(seen, thread.pid, count, &burst, scale);
        }
        seen.cpu_ns = seen.cpu_ns.max(least_ns);
        (!signals.interrupted()).then_some(after)
    }

    pub fn watch(
        mut self,
        subject: &Subject,
        duration: Duration,
        signals: &mut Signals,
    ) -> Measurements {
        let mut seen = Measurements::new(Method::Perf, self.calibration.costs());
        seen.rates_counted = true;
        let start = Instant::now();
        let mut latest = Some(Snapshot::take(subject));
        while let Some(snapshot) = latest.filter(|_| start.elapsed() < duration) {
            self.choose_threads(&snapshot);
            latest = self.round(subject, signals, &mut seen);
        }
        seen.paths.retain(|_, paths| !paths.is_empty());
        seen
    }
}
