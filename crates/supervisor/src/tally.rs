//! What one process has gained and lost, and how closely the module should watch it.

use underpass_abi::sys::{up_site_census, up_steer};
use underpass_model::{Account, Costs, Work};

use crate::context::Context;
use crate::ledger::Ledger;

/// A pause in a process's questions lasts at most this long.
const MAX_PAUSE_NS: f64 = 2e9;
/// Nor is it longer than its time so far, or one part in this many of that if it profits.
const PAUSE_SHARE_WITH_PROFIT: f64 = 3.0;
/// It may always last for long enough to make light of the next question.
const PAUSE_IN_QUESTIONS: f64 = 400.0;
/// It lasts until there is this much to spare, since the hook and the next question eat into the funds.
const MARGIN_IN_QUESTIONS: f64 = 40.0;

#[derive(Clone, Copy, Default)]
struct Totals {
    saved_ns: f64,
    mergeable_ns: f64,
    time_ns: f64,
    bypassed: u64,
    entered: u64,
}

#[derive(Default)]
pub struct Tally {
    /// What the ledger has been told.
    booked: Totals,
    /// Two earlier states. The present is judged against the older.
    marks: [Totals; 2],
}

impl Tally {
    /// Adds to what the process's traces have lost by links that can be merged.
    pub fn note_mergeable(&mut self, ns: f64) {
        self.booked.mergeable_ns += ns;
    }

    /// Tells the ledger what has changed. `saved_ns` is what the process's traces have saved.
    pub fn book(
        &mut self,
        census: &[up_site_census],
        cpu_ns: u64,
        saved_ns: f64,
        program_id: &str,
        ledger: &mut Ledger,
    ) {
        let entries = |row: &up_site_census| row.native + row.counts.exits.iter().sum::<u64>();
        let entered = census.iter().map(entries).sum();
        let now = Totals {
            saved_ns,
            mergeable_ns: self.booked.mergeable_ns,
            time_ns: ledger.time_ns(cpu_ns, entered),
            bypassed: census.iter().map(|row| row.counts.bypassed).sum(),
            entered,
        };
        let before = std::mem::replace(&mut self.booked, now);
        let hook_ns = (now.entered as f64 - before.entered as f64) * ledger.costs.hook_ns();
        ledger.saved_ns += now.saved_ns - before.saved_ns;
        let account = ledger.program(program_id);
        account.saved_ns += now.saved_ns - before.saved_ns - hook_ns;
        account.time_ns += now.time_ns - before.time_ns;

        let calls = |totals: &Totals| totals.entered + totals.bypassed;
        if calls(&now) >= calls(&self.marks[1]) * 5 / 4 + 256 {
            self.marks = [self.marks[1], now];
        }
    }

    fn of_late(&self) -> Totals {
        let (now, then) = (self.booked, self.marks[0]);
        Totals {
            saved_ns: now.saved_ns - then.saved_ns,
            mergeable_ns: now.mergeable_ns - then.mergeable_ns,
            time_ns: now.time_ns - then.time_ns,
            bypassed: now.bypassed.saturating_sub(then.bypassed),
            entered: now.entered.saturating_sub(then.entered),
        }
    }

    /// Whether it has of late gained more than the hook has cost it.
    pub fn profits(&self, costs: &Costs) -> bool {
        let late = self.of_late();
        late.saved_ns > late.entered as f64 * costs.hook_ns()
    }

    /// What its calls cost and gain, and a pause until the account may have `lacking_ns` more.
    /// `None` if the policy does not pace.
    pub fn steer(
        &self,
        process: u32,
        context: &Context,
        account: &Account,
        lacking_ns: f64,
        clock_share: f64,
    ) -> Option<up_steer> {
        let (late, costs) = (self.of_late(), &context.costs);
        // Links are merged once they have been taken often enough, which a rest would only put off.
        let saved_ns = late.saved_ns + f64::from(lacking_ns <= 0.0) * late.mergeable_ns;
        let (call_ns, gain_ns) =
            (context.policy).debts_ns(saved_ns, late.bypassed, late.entered)?;
        let share = if self.profits(costs) {
            PAUSE_SHARE_WITH_PROFIT
        } else {
            1.0
        };
        let longest_ns =
            (account.time_ns / share).max(costs.work_ns(Work::Question) * PAUSE_IN_QUESTIONS);
        let goal_ns = lacking_ns + MARGIN_IN_QUESTIONS * costs.work_ns(Work::Question);
        let pause_ns = (lacking_ns > 0.0).then(|| account.time_to_earn_ns(goal_ns, costs));
        // A transition whose cost the user has given takes more of the account's time than of the clock's.
        let pause_ns = pause_ns.unwrap_or(0.0).min(longest_ns) * clock_share;
        Some(up_steer {
            process,
            reserved: 0,
            call_ns,
            gain_ns,
            quiet_ns: pause_ns.min(MAX_PAUSE_NS) as u64,
        })
    }
}
