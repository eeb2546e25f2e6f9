//! One pair of periods: when to switch the module's mode, and what each period has yielded.

use std::time::{Duration, Instant};

use serde::Serialize;
use underpass_abi::sys::{UP_MODE_COUNT, UP_MODE_NATIVE, up_meter, up_mode};

/// After a switch, one part in this many of a period goes by unmeasured, while chains come to an end.
const SETTLING_SHARE: u32 = 10;

/// The totals at one moment.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub meter: up_meter,
    pub supervisor_ns: f64,
    /// The service's own count of its work, if that stands in for its calls.
    pub work: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Period {
    pub work: f64,
    /// The CPU time of the service and the supervisor, less `counting_ns`.
    pub cpu_ns: f64,
    /// What it took to count the calls that the module would not have seen otherwise.
    pub counting_ns: f64,
    pub calls: u64,
    pub bypassed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pair {
    pub accelerated: Period,
    pub native: Period,
}

impl Period {
    fn between(start: &Reading, end: &Reading, counting_ns: f64) -> Self {
        let grown = |of: fn(&up_meter) -> u64| of(&end.meter).saturating_sub(of(&start.meter));
        let (counted, bypassed) = (grown(|it| it.counted), grown(|it| it.bypassed));
        let calls = counted + bypassed + grown(|it| it.entered);
        let all_ns = grown(|it| it.cpu_ns) as f64 + end.supervisor_ns - start.supervisor_ns;
        let counting_ns = (counted as f64 * counting_ns).min(all_ns / 2.0);
        Self {
            work: (end.work.zip(start.work)).map_or(calls as f64, |(end, start)| end - start),
            cpu_ns: all_ns - counting_ns,
            counting_ns,
            calls,
            bypassed,
        }
    }
}

pub enum Step {
    /// Put the module in this mode, and take the next step at this time.
    Wait(up_mode, Instant),
    Done(Pair),
}

/// Takes one pair. Each period has two readings: once the threads have settled, and at its end.
pub struct Schedule {
    length: Duration,
    counting_ns: f64,
    is_native_first: bool,
    /// The mode of the accelerated period.
    accelerated: up_mode,
    readings: Vec<Reading>,
}

impl Schedule {
    /// `counting_ns` is what the module adds to a call that it only counts.
    pub fn new(length: Duration, counting_ns: f64) -> Self {
        Self {
            length,
            counting_ns,
            is_native_first: fastrand::bool(),
            accelerated: UP_MODE_COUNT,
            readings: Vec::new(),
        }
    }

    /// Makes both periods native, so any difference between them is chance.
    pub fn without_effect(self) -> Self {
        Self {
            accelerated: UP_MODE_NATIVE,
            ..self
        }
    }

    /// The mode of the period that the next reading belongs to.
    pub fn mode(&self) -> up_mode {
        match (self.readings.len() < 2) == self.is_native_first {
            true => UP_MODE_NATIVE,
            false => self.accelerated,
        }
    }

    /// The step before the first reading, or after the latest.
    pub fn step(&self) -> Step {
        let [a, b, c, d] = match &self.readings[..] {
            [a, b, c, d] => [a, b, c, d],
            [_] | [_, _, _] => return Step::Wait(self.mode(), Instant::now() + self.length),
            _ => return Step::Wait(self.mode(), Instant::now() + self.length / SETTLING_SHARE),
        };
        let mut periods = [(a, b), (c, d)].map(|it| Period::between(it.0, it.1, self.counting_ns));
        periods.rotate_left(self.is_native_first.into());
        let [accelerated, native] = periods;
        Step::Done(Pair {
            accelerated,
            native,
        })
    }

    pub fn record(&mut self, reading: Reading) {
        self.readings.push(reading);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_side_gets_its_own_period_less_the_cost_of_counting() {
        for seed in 0..8 {
            fastrand::seed(seed);
            let mut schedule = Schedule::new(Duration::ZERO, 10.0);
            let mut now = Reading::default();
            let pair = loop {
                match schedule.step() {
                    Step::Wait(UP_MODE_NATIVE, _) => now.meter.counted += 10,
                    Step::Wait(..) => (now.meter.bypassed += 20, now.supervisor_ns += 5.0).0,
                    Step::Done(pair) => break pair,
                }
                now.meter.cpu_ns += 1_000;
                schedule.record(now);
            };
            assert_eq!((pair.native.work, pair.native.cpu_ns), (10.0, 900.0));
            assert_eq!(
                (pair.accelerated.work, pair.accelerated.cpu_ns),
                (20.0, 1_005.0)
            );
        }
    }
}
