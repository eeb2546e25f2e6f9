//! Keeps a small share of a target's time native, as a control, and finds out whether it loses.

use std::time::{Duration, Instant};

use serde::Deserialize;
use underpass_abi::Error;
use underpass_abi::sys::UP_MODE_USUAL;
use underpass_supervisor::Supervisor;
use underpass_trial::{Gain, Pair, Reading, Schedule, Step, counting_ns};

use crate::{Policy, Tuning};

const PERIOD: Duration = Duration::from_millis(100);
/// The gain is that of the latest pairs, so that it follows a change of the load.
const MAX_PAIRS: usize = 90;
/// The gain is tested after each pair, which gives chance many tries. This margin makes up for that.
const MIN_LOSS_PERCENT: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The targets whose model has measured the cost of a transition.
    #[default]
    Measured,
    All,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub scope: Scope,
    /// From the end of one pair of periods to the start of the next.
    pub interval: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scope: Scope::default(),
            interval: Duration::from_secs(10),
        }
    }
}

impl Settings {
    pub fn covers(&self, tuning: Tuning) -> bool {
        match self.scope {
            Scope::Measured => tuning.policy == Policy::Model && tuning.transition_ns.is_none(),
            scope => scope == Scope::All,
        }
    }
}

pub struct Guard {
    interval: Duration,
    pub due: Instant,
    /// The gain that the latest pairs show.
    pub gain: Option<Gain>,
    /// The pair that is being taken.
    schedule: Option<Schedule>,
    pairs: Vec<Pair>,
    counting_ns: Option<f64>,
    /// The target's bypassed calls when the latest pair was due.
    bypassed: u64,
}

impl Guard {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            due: Instant::now() + interval,
            gain: None,
            schedule: None,
            pairs: Vec::new(),
            counting_ns: None,
            bypassed: 0,
        }
    }

    /// The gain, if even the high end of its interval is a loss.
    pub fn loss(&self) -> Option<Gain> {
        self.gain
            .filter(|gain| gain.interval[1] < -MIN_LOSS_PERCENT)
    }

    /// Returns `None` if the target has bypassed nothing since the last pair: there is nothing to
    /// compare.
    fn begin_pair(&mut self, supervisor: &Supervisor) -> Result<Option<Schedule>, Error> {
        let bypassed = supervisor.device().totals()?.counts.bypassed;
        if std::mem::replace(&mut self.bypassed, bypassed) == bypassed {
            return Ok(None);
        }
        if self.counting_ns.is_none() {
            // It is tried again at the next pair.
            self.counting_ns = counting_ns(supervisor.any_pid()).ok();
        }
        Ok(self.counting_ns.map(|ns| Schedule::new(PERIOD, ns)))
    }

    /// Takes the step that is due.
    pub fn step(&mut self, supervisor: &Supervisor) -> Result<(), Error> {
        let device = supervisor.device();
        match &mut self.schedule {
            None => self.schedule = self.begin_pair(supervisor)?,
            Some(schedule) => schedule.record(Reading {
                meter: device.meter(schedule.mode())?,
                supervisor_ns: supervisor.spent_ns(),
                work: None,
            }),
        }
        self.due = Instant::now() + self.interval;
        match self.schedule.as_ref().map(Schedule::step) {
            Some(Step::Wait(mode, due)) => self.due = device.meter(mode).map(|_| due)?,
            Some(Step::Done(pair)) => {
                self.schedule = None;
                self.pairs.push(pair);
                self.pairs
                    .drain(..self.pairs.len().saturating_sub(MAX_PAIRS));
                self.gain = Gain::of(&self.pairs);
                device.meter(UP_MODE_USUAL)?;
            }
            None => {}
        }
        Ok(())
    }
}
