//! From counts to a modelled gain.
//!
//! An instruction is taken to cost one cycle. A call from user space costs, beyond its
//! instructions, the rest of a transition's cycles; a bypassed call does not.

use serde::Serialize;
use underpass_model::Calibration;

use crate::calls::Calls;

/// From "Userspace Bypass: Accelerating Syscall-intensive Applications" by Zhou et al.
const PUBLISHED: (f64, &str) = (992.0, "published by Zhou et al. for an Intel Skylake");
const REFERENCE: (f64, &str) = (290.0, "measured on an AMD EPYC (Zen 4)");

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Assumption {
    pub isolation: bool,
    pub transition_cycles: f64,
    pub origin: &'static str,
    /// Counted in the guest.
    pub transition_instructions: f64,
}

impl Assumption {
    pub fn cycles(&self, instructions: f64, entries: u64) -> f64 {
        let unseen = (self.transition_cycles - self.transition_instructions).max(0.0);
        instructions + unseen * entries as f64
    }

    pub fn gain_percent(&self, [native, accelerated]: [f64; 2], calls: Calls) -> f64 {
        let before = self.cycles(native, calls.calls);
        let after = self.cycles(accelerated, calls.calls - calls.bypassed);
        (before / after - 1.0) * 100.0
    }
}

/// The cycles of a transition, and where the figure is from. This machine can supply only the one
/// for the way that it was booted.
pub fn transition(isolation: bool, isolated_here: bool) -> (f64, &'static str) {
    let costs = Calibration::default().finish();
    let here = (costs.transition_ns / costs.instruction_ns).round();
    match (isolation, isolated_here) {
        // Other mitigations can cost more than isolation did on the published machine.
        (true, false) if here > PUBLISHED.0 => (here, "measured on this machine without isolation"),
        (true, false) => PUBLISHED,
        (false, true) => REFERENCE,
        _ => (here, "measured on this machine"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bypassed_calls_save_their_transition() {
        let model = Assumption {
            isolation: true,
            transition_cycles: 1000.0,
            origin: "",
            transition_instructions: 200.0,
        };
        let gain = |bypassed| {
            model.gain_percent(
                [4000.0; 2],
                Calls {
                    calls: 10,
                    bypassed,
                    ..Calls::default()
                },
            )
        };
        assert_eq!([gain(0), gain(5), gain(10)], [0.0, 50.0, 200.0]);
    }
}
