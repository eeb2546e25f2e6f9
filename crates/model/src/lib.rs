//! The cost model: a path pays when the transition that it saves costs more than the chain and
//! the slowdown of its translation.

mod account;
mod calibrate;
mod calibration;
mod work;

pub use account::{Account, YOUTH_INSTRUCTIONS};
pub use calibrate::{is_emulated, null_call_ns};
pub use calibration::Calibration;
pub use work::{EXIT_INSTRUCTIONS, Runs, Work};

/// What the chain executes for each call, besides the trace and the call's handler.
pub const CHAIN_INSTRUCTIONS: f64 = 48.0;
/// What the hook adds to a call that comes from user space, and stays native.
pub const HOOK_INSTRUCTIONS: f64 = 110.0;
/// What it takes to leave one trace and enter the fragment that goes on from there.
pub const LINK_INSTRUCTIONS: f64 = 115.0;
/// What a native call executes in the kernel, besides its handler. A transition includes them.
pub const ENTRY_INSTRUCTIONS: f64 = 210.0;
/// Translated code's time over the original's: towards the slow end of what `underpass bench
/// translation` measures for single programs.
const SLOWDOWN: f64 = 1.3;
/// The same where `pext`, which every mask uses twice, is microcoded.
const SLOWDOWN_WITH_SLOW_PEXT: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// Entering the kernel and returning, without any handler.
    pub transition_ns: f64,
    /// One ordinary instruction.
    pub instruction_ns: f64,
    pub slowdown: f64,
}

impl Costs {
    /// Measures this machine, in a tenth of a millisecond and without privilege.
    pub fn measure() -> Self {
        let instruction_ns = calibrate::instruction_ns();
        Self {
            transition_ns: calibrate::transition_ns(instruction_ns),
            instruction_ns,
            slowdown: if calibrate::pext_is_slow() {
                SLOWDOWN_WITH_SLOW_PEXT
            } else {
                SLOWDOWN
            },
        }
    }

    pub fn chain_ns(&self) -> f64 {
        CHAIN_INSTRUCTIONS * self.instruction_ns
    }

    pub fn hook_ns(&self) -> f64 {
        HOOK_INSTRUCTIONS * self.instruction_ns
    }

    pub fn entry_ns(&self) -> f64 {
        ENTRY_INSTRUCTIONS * self.instruction_ns
    }

    pub fn link_ns(&self) -> f64 {
        LINK_INSTRUCTIONS * self.instruction_ns
    }

    /// The time saved by one run through a path that takes `path_ns` natively. Negative is a loss.
    pub fn gain_ns(&self, path_ns: f64) -> f64 {
        self.transition_ns - self.chain_ns() - (self.slowdown - 1.0) * path_ns
    }

    /// The time lost by a run that exits after `path_ns`: it saves nothing, and the next call
    /// goes through the hook.
    pub fn exit_loss_ns(&self, path_ns: f64) -> f64 {
        self.transition_ns - self.gain_ns(path_ns) + self.hook_ns()
    }

    /// The mean gain of a trace if `complete`, a share of its runs, reach the next call.
    pub fn mean_gain_ns(&self, path_ns: f64, complete: f64) -> f64 {
        complete * self.gain_ns(path_ns) - (1.0 - complete) * self.exit_loss_ns(path_ns)
    }

    /// The longest path that pays, or zero if none does.
    pub fn break_even_ns(&self) -> f64 {
        (self.gain_ns(0.0) / (self.slowdown - 1.0)).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTS: Costs = Costs {
        transition_ns: 200.0 + CHAIN_INSTRUCTIONS,
        instruction_ns: 1.0,
        slowdown: 1.25,
    };

    #[test]
    fn a_path_pays_up_to_the_break_even_point() {
        assert_eq!(COSTS.gain_ns(100.0), 175.0);
        assert_eq!(COSTS.break_even_ns(), 800.0);
        assert_eq!(COSTS.gain_ns(800.0), 0.0);
    }

    #[test]
    fn nothing_pays_when_the_chain_costs_more_than_a_transition() {
        assert_eq!(
            Costs {
                transition_ns: CHAIN_INSTRUCTIONS - 10.0,
                ..COSTS
            }
            .break_even_ns(),
            0.0
        );
    }

    #[test]
    fn early_exits_are_charged() {
        assert_eq!(COSTS.mean_gain_ns(100.0, 1.0), 175.0);
        assert_eq!(COSTS.mean_gain_ns(100.0, 0.5), -4.0);
    }

    #[test]
    fn a_transition_costs_more_than_ten_instructions() {
        let costs = Costs::measure();
        assert!(costs.instruction_ns > 0.0, "{costs:?}");
        assert!(
            costs.transition_ns > 10.0 * costs.instruction_ns,
            "{costs:?}"
        );
    }
}
