//! What traces have saved, and what the work around them costs.

use crate::{Costs, SLOWDOWN};

/// What a timed run includes besides its path: the clock, and the ways into and out of the loop.
const TIMING_INSTRUCTIONS: f64 = 110.0;
/// What it adds to end a chain in the middle of a path, and to start the next.
pub const EXIT_INSTRUCTIONS: f64 = 360.0;

/// What a site's traces have done.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Runs {
    /// The paths that reached a call, and those that left.
    pub bypassed: u64,
    pub exits: u64,
    pub links: u64,
    /// The mean time of those that were timed.
    pub mean_ns: f64,
    /// The instructions of the translation for each one of the original.
    pub expansion: f64,
}

/// What is done for a program besides running its traces.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Loading `underpass` for one command, and ending it.
    Launch,
    /// Following a new thread or program, up to its end.
    Start,
    /// Hooking a thread again after a rest, or finding that it is too early.
    Wake,
    /// Timing the gap after a call, beyond the hook.
    Sample,
    /// Starting a chain, and ending it at a site that has no trace.
    Chain,
    /// Waking the supervisor with a question, and going back.
    Question,
    /// Finding out what a process has mapped, at its first question.
    ReadMaps,
    /// Loading the scout and the translator, and taking memory for them.
    FirstUse,
    /// Following a path for this many steps, at instructions that are mostly new.
    Scout(usize),
    /// Translating, verifying and storing this many instructions.
    Learn(usize),
    /// Comparing and verifying this many that were translated before.
    Reuse(usize),
}

impl Costs {
    /// Less the chain and the slowdown, but before the hook.
    pub fn saved_ns(&self, runs: &Runs) -> f64 {
        let count = (runs.bypassed + runs.exits) as f64;
        let links_ns = runs.links as f64 * self.link_ns();
        let paths_ns =
            count * (runs.mean_ns - TIMING_INSTRUCTIONS * self.instruction_ns) - links_ns;
        let slowdown = (runs.expansion * self.slowdown / SLOWDOWN).max(1.0);
        runs.bypassed as f64 * self.transition_ns
            - count * self.chain_ns()
            - runs.exits as f64 * EXIT_INSTRUCTIONS * self.instruction_ns
            - links_ns
            - paths_ns.max(0.0) * (1.0 - 1.0 / slowdown)
    }

    /// What a run loses if it leaves at once.
    pub fn exit_ns(&self) -> f64 {
        self.chain_ns() + EXIT_INSTRUCTIONS * self.instruction_ns
    }

    pub fn work_ns(&self, work: Work) -> f64 {
        let instructions = match work {
            Work::Launch => 2_700_000,
            Work::Start => 4_000,
            Work::Wake => 3_000,
            Work::Sample => 400,
            Work::Chain => 210,
            Work::Question => 20_000,
            Work::ReadMaps => 400_000,
            Work::FirstUse => 450_000,
            Work::Scout(steps) => 2_400 * steps,
            Work::Learn(instructions) => 100_000 + 6_000 * instructions,
            Work::Reuse(instructions) => 40_000 + 1_500 * instructions,
        };
        instructions as f64 * self.instruction_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CHAIN_INSTRUCTIONS, LINK_INSTRUCTIONS};

    #[test]
    fn every_part_of_a_run_is_charged() {
        let costs = Costs {
            transition_ns: 1_000.0,
            instruction_ns: 1.0,
            slowdown: SLOWDOWN,
        };
        let runs = Runs {
            bypassed: 3,
            exits: 1,
            links: 4,
            mean_ns: TIMING_INSTRUCTIONS + LINK_INSTRUCTIONS + 500.0,
            expansion: 1.25,
        };
        let each = CHAIN_INSTRUCTIONS + LINK_INSTRUCTIONS + 100.0;
        let expected = 3_000.0 - 4.0 * each - EXIT_INSTRUCTIONS;
        assert!((costs.saved_ns(&runs) - expected).abs() < 1e-6);
    }
}
