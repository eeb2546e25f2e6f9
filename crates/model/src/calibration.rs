//! This machine's costs, from many measurements. On a shared machine a transition can cost half as
//! much again for a second at a time, so the least is kept.

use std::thread;
use std::time::Duration;

use crate::Costs;

const LAST_SAMPLES: usize = 10;
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Calibration(Costs);

impl Default for Calibration {
    fn default() -> Self {
        Self(Costs::measure())
    }
}

impl Calibration {
    pub fn sample(&mut self) {
        let costs = Costs::measure();
        self.0.transition_ns = self.0.transition_ns.min(costs.transition_ns);
        self.0.instruction_ns = self.0.instruction_ns.min(costs.instruction_ns);
    }

    pub fn costs(&self) -> Costs {
        self.0
    }

    /// Takes a tenth of a second.
    pub fn finish(mut self) -> Costs {
        for _ in 0..LAST_SAMPLES {
            thread::sleep(PAUSE);
            self.sample();
        }
        self.0
    }

    /// So does this.
    pub fn settled() -> Self {
        Self(Self::default().finish())
    }
}
