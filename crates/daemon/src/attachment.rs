//! One target: starts its worker, and decides what follows when that ends or stalls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use underpass_abi::{self as abi, Device};
use underpass_supervisor::Failure;
use underpass_target::Error;

use crate::event::{Events, Reply};
use crate::session::{Assignment, Counts, End, Progress};
use crate::status::{self, Source, Totals};
use crate::worker::Worker;
use crate::{Target, Tuning, guard, log};

const STARTING: &str = "it is being attached";
const STALLED: &str =
    "its supervisor is blocked, probably on a file system that has stopped answering";
/// A target with a measured loss stays native for this long. Each further loss doubles the time.
const FIRST_BACK_OFF: Duration = Duration::from_secs(3_600);
const MAX_DOUBLINGS: u32 = 5;

pub struct Attachment {
    pub target: Target,
    pub tuning: Tuning,
    pub source: Source,
    /// Its `underpass attach` has not succeeded yet. The attachment is removed if that fails.
    pub is_provisional: bool,
    /// A resume came while the worker was starting, so a start that finds the module off is retried.
    pub may_retry: bool,
    /// The clients that wait to hear whether it starts.
    pub clients: Vec<Reply>,
    /// Why the target no longer exists.
    pub gone: Option<String>,
    /// What the earlier workers of a pid target have counted.
    pub past: Totals,
    /// The guard's settings, which the next worker gets.
    pub guard: guard::Settings,
    /// While the guard keeps it native: when it is tried again.
    pub retry_at: Option<Instant>,
    losses: u32,
    worker: Option<Worker>,
    /// Why it is not followed. None only while a worker follows it.
    waiting: Option<String>,
    /// The workers that were given up for a stall, and are still blocked.
    stalled: Vec<Arc<Progress>>,
    events: Events,
}

fn is_module_on() -> bool {
    let info = Device::open().and_then(|device| device.info());
    info.is_ok_and(|info| info.off == 0)
}

impl Attachment {
    pub fn new(
        target: Target,
        tuning: Tuning,
        source: Source,
        guard: guard::Settings,
        events: &Events,
    ) -> Self {
        Self {
            target,
            tuning,
            source,
            is_provisional: false,
            may_retry: false,
            clients: Vec::new(),
            gone: None,
            past: Totals::default(),
            guard,
            retry_at: None,
            losses: 0,
            worker: None,
            waiting: Some(STARTING.into()),
            stalled: Vec::new(),
            events: events.clone(),
        }
    }

    pub fn worker(&self) -> Option<&Worker> {
        self.worker.as_ref()
    }

    pub fn waiting(&self) -> Option<&str> {
        self.waiting.as_deref()
    }

    pub fn is_starting(&self) -> bool {
        self.worker.is_some() && self.waiting.is_some()
    }

    pub fn cgroup(&self) -> Option<&str> {
        self.worker()?.progress.following.get()?.as_deref()
    }

    /// Drops the worker, and returns the progress that its thread reports to.
    pub fn release(&mut self) -> Option<Arc<Progress>> {
        let progress = Arc::clone(&self.worker.take()?.progress);
        if let (true, Some(totals)) = (self.target.is_process(), progress.counts.get().totals) {
            self.past += &Totals {
                threads: 0,
                ..totals
            };
        }
        Some(progress)
    }

    /// Starts a worker, which claims its processes only once the worker `after` has claimed its own.
    pub fn start(&mut self, after: Option<Arc<Progress>>) {
        self.start_with(true, after);
    }

    fn start_with(&mut self, uses_profiles: bool, after: Option<Arc<Progress>>) {
        // The old session must let go of the threads first.
        self.release();
        (self.waiting, self.may_retry) = (Some(STARTING.into()), false);
        self.retry_at = None;
        let assignment = Assignment {
            target: self.target.clone(),
            tuning: self.tuning,
            uses_profiles,
            guard_interval: self
                .guard
                .covers(self.tuning)
                .then_some(self.guard.interval),
        };
        match Worker::start(assignment, after, &self.events) {
            Ok(worker) => self.worker = Some(worker),
            Err(error) => self.not_started(&error),
        }
    }

    fn not_started(&mut self, error: &Error) {
        self.waiting = Some(error.to_string());
        if matches!(error, Error::NoProcess(_) | Error::Reused(_)) {
            self.gone = Some(error.to_string());
        } else if !self.is_provisional {
            log::warn(format_args!("{} waits: {error}", self.target));
        }
    }

    fn ended(&mut self, end: &End) {
        self.waiting = Some("its supervisor has stopped".into());
        match end {
            End::NotStarted(Error::Module(abi::Error::Off)) if self.may_retry => self.start(None),
            End::NotStarted(error) => self.not_started(error),
            End::Empty => {
                self.gone = Some("its processes have ended".into());
                self.waiting.clone_from(&self.gone);
            }
            End::Stopped => {}
            End::Lost(gain) => {
                let back_off = FIRST_BACK_OFF * (1 << self.losses.min(MAX_DOUBLINGS));
                (self.retry_at, self.losses) = (Some(Instant::now() + back_off), self.losses + 1);
                let [least, most] = [-gain.interval[1], -gain.interval[0]];
                let reason = format!(
                    "the guard measured a loss of {:.1}% ({least:.1}% to {most:.1}%); it is tried again after {} h",
                    -gain.percent,
                    back_off.as_secs() / 3_600
                );
                log::warn(format_args!("{} runs natively: {reason}", self.target));
                self.waiting = Some(reason);
            }
            End::Failed(failure) => {
                let message = format!("{} runs natively: {failure}", self.target);
                self.waiting = Some(failure.to_string());
                if !matches!(failure, Failure::Module(abi::Error::Off)) {
                    return log::warn(message);
                }
                log::info(message);
                // `underpass on` may have come before the worker noticed `off`.
                if is_module_on() {
                    self.start(None);
                }
            }
        }
    }

    /// Acts on what the worker's thread, and any stalled ones, have reported since the last call.
    pub fn update(&mut self) {
        if let Some(progress) = self.worker().map(|worker| Arc::clone(&worker.progress)) {
            let end = progress.end.get();
            if progress.following.get().is_some() && self.waiting.take().is_some() {
                self.is_provisional = false;
                log::info(format_args!("attached {}", self.target));
            }
            if let Some(end) = end {
                self.release();
                self.ended(end);
            }
        }
        if self.retry_at.is_some_and(|due| due <= Instant::now()) {
            self.start(None);
        }
        let before = self.stalled.len();
        self.stalled.retain(|progress| progress.end.get().is_none());
        let is_in_full_service = self.worker().is_some_and(|worker| worker.uses_profiles);
        if self.stalled.len() < before && !is_in_full_service && self.gone.is_none() {
            log::info(format_args!("{}: the stall is over", self.target));
            self.start_with(self.stalled.is_empty(), None);
        }
    }

    /// Gives up a worker that has been blocked since the last call.
    pub fn check_for_stall(&mut self) {
        let Some(worker) = self.worker.as_mut() else {
            return;
        };
        if !worker.check_for_stall() {
            return;
        }
        let used_profiles = worker.uses_profiles;
        let progress = self.release();
        self.stalled.extend(progress);
        // If it is the profiles' disk that has stalled, a worker without them gets on.
        if used_profiles {
            log::warn(format_args!("{} starts cold: {STALLED}", self.target));
            self.start_with(false, None);
        } else {
            log::warn(format_args!("{} runs natively: {STALLED}", self.target));
            self.waiting = Some(STALLED.into());
        }
    }

    pub fn status(&self) -> status::Target {
        let following = self.worker().filter(|_| self.waiting.is_none());
        let counts = following.map(|worker| &worker.progress.counts);
        let stale = counts.is_some_and(|counts| !counts.is_fresh());
        let Counts { totals, processes } = counts.map(|counts| counts.get()).unwrap_or_default();
        status::Target {
            kind: self.target.kind().into(),
            name: self.target.name(),
            kubernetes: match &self.target {
                Target::Container(it) => {
                    it.pod.clone().map(|(namespace, pod)| status::Kubernetes {
                        namespace,
                        pod,
                        container: it.name.clone(),
                    })
                }
                _ => None,
            },
            policy: self.tuning.policy,
            source: self.source,
            waiting: self.waiting.clone(),
            stale,
            totals,
            processes,
        }
    }
}
