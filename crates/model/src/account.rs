//! How much may be spent on a program, given what it has saved.

use crate::{Costs, Work};

/// A program may always lose this much on being learned, and a share of the transitions of its youth.
/// With the start, the end and the hook, that stays within 3% of a run of 250 million instructions.
const ADVANCE_INSTRUCTIONS: f64 = 3.0e6;
const TRANSITIONS_SHARE: f64 = 0.028;
/// Where a transition costs more than these instructions, a few calls repay a great deal.
const DEAR_TRANSITION: f64 = 2_000.0;
const ADVANCE_TRANSITIONS: f64 = 20_000.0;
/// Setting up a session takes fewer instructions than this. Any more time shows how slowly code runs
/// for the first time, and learning is many times as much of such code.
const SET_UP_INSTRUCTIONS: f64 = 350e3;
const LEARNING_IN_SET_UPS: f64 = 16.0;
/// What is kept back for storing the profile and writing the report.
const CLOSING_INSTRUCTIONS: f64 = 800e3;
/// One that runs for long may lose this share of its time, its start-up included.
const LOSS_SHARE: f64 = 0.025;
/// After this many instructions the share is far less, so that a server which never pays does not go
/// on losing. They cover learning nginx even where its traces save next to nothing until they are whole.
pub const YOUTH_INSTRUCTIONS: f64 = 4e9;
const LATE_LOSS_SHARE: f64 = 0.001;
/// Its first savings may all be spent again, since unfinished traces save little. Of the rest, this share.
const SEED_INSTRUCTIONS: f64 = 10e6;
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

    fn young_ns(&self, costs: &Costs) -> f64 {
        self.time_ns.min(YOUTH_INSTRUCTIONS * costs.instruction_ns)
    }

    /// What any run may lose, however short it is.
    fn advance_ns(&self, costs: &Costs) -> f64 {
        let set_up_ns = self.start_up_ns - costs.work_ns(Work::Launch);
        let slow_ns = (set_up_ns - SET_UP_INSTRUCTIONS * costs.instruction_ns).max(0.0);
        let dear_ns = (costs.transition_ns - DEAR_TRANSITION * costs.instruction_ns).max(0.0);
        let young_share = self.young_ns(costs) / self.time_ns.max(1.0);
        ADVANCE_INSTRUCTIONS * costs.instruction_ns
            + TRANSITIONS_SHARE * self.transitions_ns * young_share
            + LEARNING_IN_SET_UPS * slow_ns
            + ADVANCE_TRANSITIONS * dear_ns
    }

    /// What a run of this length may lose.
    fn allowance_ns(&self, costs: &Costs) -> f64 {
        let young_ns = self.young_ns(costs);
        LOSS_SHARE * young_ns + LATE_LOSS_SHARE * (self.time_ns - young_ns)
            - self.start_up_ns
            - CLOSING_INSTRUCTIONS * costs.instruction_ns
    }

    /// What may be spent now. It is negative after a loss that no spending could have stopped.
    pub fn funds_ns(&self, costs: &Costs) -> f64 {
        let limit_ns = self.advance_ns(costs).max(self.allowance_ns(costs));
        let seed_ns = self.saved_ns.min(SEED_INSTRUCTIONS * costs.instruction_ns);
        limit_ns + seed_ns + REINVESTED * (self.saved_ns - seed_ns) - self.spent_ns
    }

    /// About how much longer it has to run until its funds have grown by `ns`.
    pub fn time_to_earn_ns(&self, ns: f64, costs: &Costs) -> f64 {
        let rate = |part_ns: f64| (part_ns / self.time_ns.max(1.0)).max(0.0);
        let is_seed = self.saved_ns < SEED_INSTRUCTIONS * costs.instruction_ns;
        let saving = if is_seed { 1.0 } else { REINVESTED } * rate(self.saved_ns);
        let (advance_ns, allowance_ns) = (self.advance_ns(costs), self.allowance_ns(costs));
        let goal_ns = ns + advance_ns.max(allowance_ns);
        let youth_ns = YOUTH_INSTRUCTIONS * costs.instruction_ns - self.young_ns(costs);
        let time_ns = |lacking_ns: f64, young_share: f64, late_share: f64| {
            let in_youth = (lacking_ns / (young_share + saving)).min(youth_ns);
            let rest_ns = lacking_ns - in_youth * (young_share + saving);
            match in_youth < youth_ns {
                true => in_youth,
                false => in_youth + rest_ns / (late_share + saving),
            }
        };
        let transitions = TRANSITIONS_SHARE * rate(self.transitions_ns);
        let by_advance = time_ns(goal_ns - advance_ns, transitions, 0.0);
        by_advance.min(time_ns(goal_ns - allowance_ns, LOSS_SHARE, LATE_LOSS_SHARE))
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
        assert_eq!(funds(1e6, 2e6, ADVANCE_INSTRUCTIONS), 2e6);
        assert_eq!(funds(1e6, 30e6, ADVANCE_INSTRUCTIONS), 20e6);
        assert_eq!(funds(1e9, 0.0, 8e6), 14.2e6);
    }

    #[test]
    fn funds_are_there_when_they_were_expected() {
        for (transitions, saved) in [(0.0, 0.0), (0.3, 0.0), (0.1, 0.2)] {
            let at = |time_ns: f64| Account {
                time_ns,
                transitions_ns: transitions * time_ns,
                saved_ns: saved * time_ns,
                spent_ns: 0.0,
                start_up_ns: 2e6,
            };
            let later = at(1e7 + at(1e7).time_to_earn_ns(1e6, &COSTS));
            let earned_ns = later.funds_ns(&COSTS) - at(1e7).funds_ns(&COSTS);
            assert!((earned_ns - 1e6).abs() < 1.0, "{earned_ns}");
        }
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
    fn a_program_that_never_pays_soon_loses_next_to_nothing() {
        let late = funds(2e11, 0.0, 0.0) - funds(1e11, 0.0, 0.0);
        assert!(late > 0.0 && late <= 0.002 * 1e11, "{late}");
        let young = Account {
            time_ns: 0.95 * YOUTH_INSTRUCTIONS,
            ..Account::default()
        };
        let later = Account {
            time_ns: young.time_ns + young.time_to_earn_ns(9e6, &COSTS),
            ..young
        };
        assert!((later.funds_ns(&COSTS) - young.funds_ns(&COSTS) - 9e6).abs() < 1.0);
    }

    #[test]
    fn that_holds_however_many_calls_it_makes() {
        let at = |time_ns: f64| Account {
            time_ns,
            transitions_ns: time_ns / 2.0,
            ..Account::default()
        };
        let late = at(2e11).funds_ns(&COSTS) - at(1e11).funds_ns(&COSTS);
        assert!((late - LATE_LOSS_SHARE * 1e11).abs() < 1.0, "{late}");
        assert!((at(1e11).time_to_earn_ns(late, &COSTS) - 1e11).abs() < 1e3);
    }

    #[test]
    fn a_loss_counts_in_full() {
        assert_eq!(funds(1e6, -1e6, 0.0), ADVANCE_INSTRUCTIONS - 1e6);
    }
}
