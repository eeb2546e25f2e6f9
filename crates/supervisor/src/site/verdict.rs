//! Whether a site's traces may stay.

use underpass_abi::sys::UP_EXIT_UNKNOWN_TARGET;
use underpass_model::{Runs, Work};

use super::state::{Answer, NO_FUNDS, Site, Wait};
use crate::policy::Verdict;
use crate::turn::Turn;

/// So many exits show whether most runs take one.
const TELLING_EXITS: u64 = 32;
/// Traces that were set aside come back with this many times their own cost left to go on with.
const RESERVE_IN_RESTORES: f64 = 2.0;

impl Site {
    /// Whether most runs leave for a path that could be learned, if there were funds.
    fn is_unfinished(&self, runs: &Runs, turn: &Turn<'_>) -> bool {
        let earlier = self.judged.counts.exits[UP_EXIT_UNKNOWN_TARGET as usize];
        let misses = self.misses().saturating_sub(earlier);
        // A process without funds asks about no exit, so the site may not know what it lacks.
        let may_lack_funds = || {
            self.deferrals.values().all(|it| it.path.is_some())
                && turn.funds_ns < self.next_path_ns(turn)
        };
        misses >= TELLING_EXITS
            && misses > runs.bypassed
            && turn.context.costs.saved_ns(runs) < 0.0
            && (self.wanted_ns().is_some() || may_lack_funds())
    }

    /// What `runs` have spared a thread that stays hooked. Each call would otherwise come through
    /// the hook, and may split a chain in two.
    fn spared_hook_ns(runs: &Runs, turn: &Turn<'_>) -> f64 {
        let costs = &turn.context.costs;
        let call_ns = costs.hook_ns() + costs.work_ns(Work::Chain) / 2.0;
        (u64::from(turn.has_paying_site) * runs.bypassed) as f64 * call_ns
    }

    /// What speaks for `runs` besides the transitions that they have saved: the hook, and that
    /// links go away once they have been taken often enough.
    fn spared_ns(&self, runs: &Runs, turn: &Turn<'_>) -> f64 {
        Self::spared_hook_ns(runs, turn) + self.mergeable_ns(runs.links, &turn.context.costs)
    }

    /// Whether its links make it lose, and there are no funds to merge them.
    fn loses_by_links(&self, runs: &Runs, turn: &Turn<'_>) -> bool {
        self.merger_ns.is_some()
            && runs.bypassed >= TELLING_EXITS
            && turn.context.costs.saved_ns(runs) + Self::spared_hook_ns(runs, turn) < 0.0
    }

    /// Takes its traces away until there are funds to go on with them.
    fn set_aside(&mut self, turn: &Turn<'_>) -> Answer {
        if let Some(book) = self.book.clone() {
            book.borrow_mut().leaks = true;
            let restoring_ns = self.restoring_ns(&book.borrow(), turn);
            self.reserve_ns =
                (RESERVE_IN_RESTORES * restoring_ns).max(self.merger_ns.unwrap_or(0.0));
            self.is_merger_overdue = self.merger_ns.is_some();
            self.wait = Wait::Funds(restoring_ns + self.reserve_ns);
        }
        self.stay_native(NO_FUNDS.into(), 0)
    }

    pub(super) fn judge(&mut self, turn: &Turn<'_>) -> Answer {
        let runs = self.runs(&self.judged, &self.census);
        let timed = self.census.timed.saturating_sub(self.judged.timed);
        let is_unfinished = self.is_unfinished(&runs, turn);
        // While other sites keep the thread hooked, it would eat their savings.
        if turn.has_paying_site && (is_unfinished || self.loses_by_links(&runs, turn)) {
            return self.set_aside(turn);
        }
        match turn
            .context
            .policy
            .judge_runs(&runs, timed, self.spared_ns(&runs, turn))
        {
            Verdict::Open => {}
            Verdict::Pays => {
                (self.judged, self.has_lost) = (self.census, false);
                self.book
                    .iter()
                    .for_each(|it| it.borrow_mut().leaks = false);
            }
            // It cannot pay yet. Pacing bounds what it loses meanwhile.
            Verdict::Loses(_) if is_unfinished || self.wait != Wait::Nothing => {
                self.judged = self.census
            }
            Verdict::Loses(reason) => {
                let never_paid = self.saved_ns(&self.census, &turn.context.costs) <= 0.0;
                // One slow run among the few that are timed can make a good trace look bad.
                if !never_paid && !std::mem::replace(&mut self.has_lost, true) {
                    self.judged = self.census;
                    self.review_samples = turn.context.policy.first_review();
                    return Answer::Keep;
                }
                if let Some(book) = self.book.as_ref().filter(|_| never_paid) {
                    (turn.context.store.borrow_mut()).remove(turn.program_id, &book.borrow());
                }
                return self.drop(reason);
            }
        }
        Answer::Keep
    }
}
