//! How much may be spent on a program, given what it has saved.

use crate::{Costs, Work};

/// A program may always lose the greatest of these on being learned. With the start-up and the
/// hook, the first stays within 3% of 250 million instructions.
const ADVANCE_INSTRUCTIONS: f64 = 3.3e6;
/// Where a transition costs more than these instructions, a few calls repay a great deal.
const DEAR_TRANSITION: f64 = 2_000.0;
const ADVANCE_TRANSITIONS: f64 = 20_000.0;
/// The measured part of the start-up shows how slow code is that runs for the first time.
const ADVANCE_SET_UPS: f64 = 12.0;
/// One that runs for long may lose this share of its time, its start-up included.
const LOSS_SHARE: f64 = 0.025;
/// The share of its savings that may be spent again.
const REINVESTED: f64 = 0.5;

/// The account of one program, or of all that one supervisor follows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    /// How long it has run.
    pub time_ns: f64,
    /// The part of that which its transitions took.
    pub transitions_ns: f64,
    /// What its traces have saved, less the cost of the hook. Negative is a loss.
    pub saved_ns: f64,
    /// The supervisor's time.
    pub spent_ns: f64,
    /// What it took to start the supervisor.
    pub start_up_ns: f64,
}

impl Account {
    pub fn net_ns(&self) -> f64 {
        self.saved_ns - self.spent_ns - self.start_up_ns
    }

    /// What may be spent now. It is negative after a loss that no spending could have stopped.
    pub fn funds_ns(&self, costs: &Costs) -> f64 {
        let advance = (ADVANCE_INSTRUCTIONS * costs.instruction_ns
            + LOSS_SHARE * self.transitions_ns)
            .max(
                ADVANCE_TRANSITIONS
                    * (costs.transition_ns - DEAR_TRANSITION * costs.instruction_ns),
            )
            .max(ADVANCE_SET_UPS * (self.start_up_ns - costs.work_ns(Work::Launch)))
            .max(LOSS_SHARE * self.time_ns - self.start_up_ns);
        advance + self.saved_ns.min(REINVESTED * self.saved_ns) - self.spent_ns
    }

    /// About how much longer it has to run until it has earned `ns`.
    pub fn time_to_earn_ns(&self, ns: f64) -> f64 {
        let saving = (REINVESTED * self.saved_ns / self.time_ns.max(1.0)).max(0.0);
        ns / (LOSS_SHARE + saving)
    }
}

impl Costs {
    /// What a first run of `time_ns` comes to, if traces of `instructions` would have saved
    /// `saved_ns` over all of it. They save nothing until the account has paid for them.
    pub fn first_run_ns(&self, time_ns: f64, saved_ns: f64, instructions: usize) -> f64 {
        let learning_ns =
            self.work_ns(Work::Scout(instructions)) + self.work_ns(Work::Learn(instructions));
        let launch_ns = self.work_ns(Work::Launch);
        let wait_ns = match learning_ns <= Account::default().funds_ns(self) {
            true => 0.0,
            false => (learning_ns + launch_ns) / LOSS_SHARE,
        };
        saved_ns * (1.0 - wait_ns / time_ns).max(0.0) - learning_ns - launch_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COSTS: Costs = Costs {
        transition_ns: 370.0,
        instruction_ns: 1.0,
        slowdown: 1.3,
    };

    fn funds(time_ns: f64, saved_ns: f64, spent_ns: f64) -> f64 {
        let account = Account {
            time_ns,
            transitions_ns: 0.0,
            saved_ns,
            spent_ns,
            start_up_ns: 2e6,
        };
        account.funds_ns(&COSTS)
    }

    #[test]
    fn spending_stops_until_savings_or_time_repay_it() {
        assert_eq!(funds(1e6, 0.0, ADVANCE_INSTRUCTIONS), 0.0);
        assert_eq!(funds(1e6, 2e6, ADVANCE_INSTRUCTIONS), 1e6);
        assert_eq!(funds(1e9, 0.0, 8e6), 15e6);
    }

    #[test]
    fn a_first_run_gains_only_once_it_has_paid_for_its_traces() {
        let net = |time_ns: f64, instructions| {
            COSTS.first_run_ns(time_ns, time_ns / 4.0, instructions) / time_ns
        };
        assert!(net(2e8, 100) > 0.2 && net(1e11, 2_000) > 0.24);
        assert!(net(2e8, 2_000) < 0.0);
    }

    #[test]
    fn a_loss_counts_in_full() {
        assert_eq!(funds(1e6, -1e6, 0.0), ADVANCE_INSTRUCTIONS - 1e6);
    }
}
