//! `underpass trial`: supervises a target for a while, and takes pairs of periods meanwhile.
//!
//! All that it does to the target ends with its session, so also if it is killed.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use underpass_abi::Device;
use underpass_abi::sys::{UP_MODE_COUNT, up_mode};
use underpass_supervisor::{Choice, Failure, Supervisor, answer_promptly};
use underpass_target::Target;

use crate::counter::{self, Counter};
use crate::counting::counting_ns;
use crate::pair::{Pair, Reading, Schedule, Step};
use crate::report::{End, Report};
use crate::statistics::Gain;

/// This share of the trial comes first and is not measured, so that the target can be learned.
const LEARNING_SHARE: f64 = 0.25;
/// A trial has about this many periods, as far as their length may vary.
const PERIODS: u32 = 100;
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
/// Reading a counter disturbs the service, so it is done less often.
const SHORTEST_PERIOD_WITH_COUNTER: Duration = Duration::from_millis(200);
const LONGEST_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] underpass_target::Error),
    #[error(transparent)]
    Module(#[from] underpass_abi::Error),
    #[error(transparent)]
    Supervisor(#[from] Failure),
    #[error(transparent)]
    Counter(#[from] counter::Error),
    #[error("{0} is accelerated already, so it has no native side; detach it first")]
    Attached(Target),
    #[error("cannot wait for the trial's periods: {0}")]
    Wait(#[from] Errno),
}

pub struct Trial {
    pub target: Target,
    pub policy: Choice,
    pub duration: Duration,
    /// Stands in for the count of system calls.
    pub counter: Option<Counter>,
    /// Keep both sides native, to see what chance alone gives.
    pub is_placebo: bool,
}

pub struct Progress {
    pub elapsed: Duration,
    pub is_learning: bool,
    pub gain: Option<Gain>,
}

struct Running {
    trial: Trial,
    supervisor: Supervisor,
    signals: SignalFd,
}

impl Trial {
    fn period(&self) -> Duration {
        let shortest = match self.counter {
            Some(_) => SHORTEST_PERIOD_WITH_COUNTER,
            None => SHORTEST_PERIOD,
        };
        (self.duration / PERIODS).clamp(shortest, LONGEST_PERIOD)
    }

    /// SIGINT, SIGTERM and SIGHUP end it early, with a report. They stay blocked in this thread.
    pub fn run(self, mut show: impl FnMut(&Progress)) -> Result<Report, Error> {
        let ending = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
        ending.thread_block()?;
        let signals = SignalFd::with_flags(&ending, SfdFlags::SFD_CLOEXEC)?;
        self.target.check_exists()?;
        let (cgroup, members) = (self.target.find_cgroup()?, self.target.processes()?);
        let supervisor = Supervisor::new(Device::open()?, self.policy, None, false)?;
        let counting_ns = counting_ns(members.first().map(|pid| pid.as_raw() as u32))?;
        self.target
            .follow(supervisor.device(), cgroup.as_deref())
            .map_err(|error| match error {
                underpass_target::Error::Followed(_) | underpass_target::Error::Watched(_) => {
                    Error::Attached(self.target.clone())
                }
                other => other.into(),
            })?;
        answer_promptly();

        let (target, period) = (self.target.to_string(), self.period());
        let work = (self.counter.as_ref())
            .map_or("count of system calls", Counter::name)
            .to_owned();
        let mut running = Running {
            trial: self,
            supervisor,
            signals,
        };
        let mut pairs = Vec::new();
        let end = running.take_pairs(&mut pairs, counting_ns, &mut show)?;
        Ok(Report::new(target, work, period.as_secs_f64(), pairs, end))
    }
}

impl Running {
    /// Answers the module's questions until `due`. Returns why the trial has to stop, if it has to.
    fn supervise(&mut self, mode: up_mode, due: Instant) -> Result<Option<End>, Error> {
        self.supervisor.device().meter(mode)?;
        while let Some(left) = due.checked_duration_since(Instant::now()) {
            let sources = [self.supervisor.as_fd(), self.signals.as_fd()];
            let mut sources = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match ppoll(&mut sources, Some(left.into()), None) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            match sources.map(|source| source.any() == Some(true)) {
                [_, true] => return Ok(Some(End::Interrupted)),
                [true, _] => drop(self.supervisor.serve()?),
                _ => {}
            }
        }
        Ok(self
            .supervisor
            .device()
            .is_empty()
            .then_some(End::ServiceGone))
    }

    fn read(&mut self, mode: up_mode) -> Result<Reading, Error> {
        let work = self.trial.counter.as_mut().map(Counter::read).transpose()?;
        Ok(Reading {
            meter: self.supervisor.device().meter(mode)?,
            supervisor_ns: self.supervisor.spent_ns(),
            work,
        })
    }

    fn take_pair(&mut self, mut schedule: Schedule) -> Result<Result<Pair, End>, Error> {
        loop {
            match schedule.step() {
                Step::Done(pair) => return Ok(Ok(pair)),
                Step::Wait(mode, due) => match self.supervise(mode, due)? {
                    Some(end) => return Ok(Err(end)),
                    None => schedule.record(self.read(mode)?),
                },
            }
        }
    }

    fn take_pairs(
        &mut self,
        pairs: &mut Vec<Pair>,
        counting_ns: f64,
        show: &mut impl FnMut(&Progress),
    ) -> Result<End, Error> {
        let (start, duration, period) = (Instant::now(), self.trial.duration, self.trial.period());
        while start.elapsed() + 2 * period < duration {
            let elapsed = start.elapsed();
            let is_learning = !self.trial.is_placebo && elapsed < duration.mul_f64(LEARNING_SHARE);
            let gain = Gain::of(pairs);
            show(&Progress {
                elapsed,
                is_learning,
                gain,
            });
            if is_learning {
                match self.supervise(UP_MODE_COUNT, Instant::now() + period)? {
                    Some(end) => return Ok(end),
                    None => continue,
                }
            }
            let schedule = Schedule::new(period, counting_ns);
            let is_placebo = self.trial.is_placebo;
            match self.take_pair(if is_placebo {
                schedule.without_effect()
            } else {
                schedule
            })? {
                Ok(pair) => pairs.push(pair),
                Err(end) => return Ok(end),
            }
        }
        Ok(End::Due)
    }
}
