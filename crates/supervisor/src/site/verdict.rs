//! What a site's traces have saved, and whether they may stay.

use underpass_abi::sys::*;
use underpass_model::{Costs, Runs, Work};

use super::growth::NO_FUNDS;
use super::{Answer, Site};
use crate::policy::Verdict;
use crate::turn::Turn;

/// The runs that did not reach a call. An exit for a signal is mostly taken before any run.
pub fn exits(counts: &up_counts) -> u64 {
    counts.exits.iter().sum::<u64>() - counts.exits[UP_EXIT_SIGNAL as usize]
}

/// What it has cost a process that its chains ended at sites with no trace. The module does not count
/// those chains, so this is the most that there can have been.
pub fn short_chains_ns(census: &[up_site_census], costs: &Costs) -> f64 {
    let native: u64 = census.iter().map(|row| row.native).sum();
    let bypassed = census.iter().map(|row| row.counts.bypassed).sum();
    native.min(bypassed) as f64 * costs.work_ns(Work::Chain)
}

impl Site {
    /// What happened between two censuses.
    fn runs(&self, from: &up_site_census, to: &up_site_census) -> Runs {
        let timed = to.timed_runs.saturating_sub(from.timed_runs);
        let timed_ns = to.timed_ns.saturating_sub(from.timed_ns);
        Runs {
            bypassed: to.counts.bypassed.saturating_sub(from.counts.bypassed),
            exits: exits(&to.counts).saturating_sub(exits(&from.counts)),
            links: to.links.saturating_sub(from.links),
            mean_ns: match timed {
                0 => self.path_ns.unwrap_or(0.0),
                _ => timed_ns as f64 / timed as f64,
            },
            expansion: self.weight.1 as f64 / self.weight.0.max(1) as f64,
        }
    }

    /// Up to `census`, and before the cost of the hook.
    pub fn saved_ns(&self, census: &up_site_census, costs: &Costs) -> f64 {
        costs.saved_ns(&self.runs(&up_site_census::default(), census))
    }

    pub(super) fn judge(&mut self, turn: &Turn<'_>) -> Answer {
        let runs = self.runs(&self.judged, &self.census);
        let timed = self.census.timed.saturating_sub(self.judged.timed);
        match turn.context.policy.judge_runs(&runs, timed) {
            Verdict::Open => {}
            Verdict::Pays => (self.judged, self.has_lost) = (self.census, false),
            // While other sites keep the thread hooked, an unfinished trace would eat their savings.
            Verdict::Loses(_)
                if self.wanted_ns.is_some()
                    && turn.has_paying_site
                    && runs.bypassed < runs.exits =>
            {
                let again_ns: f64 = self.installed.values().map(|it| turn.reuse_ns(it)).sum();
                self.set_aside_ns = self.wanted_ns.map(|ns| ns + again_ns);
                self.wanted_ns = self.set_aside_ns;
                return self.stay_native(NO_FUNDS.into(), 0);
            }
            // An unfinished trace cannot pay yet. Pacing bounds what it loses meanwhile.
            Verdict::Loses(_) if self.wanted_ns.is_some() || self.awaits_exits => {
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
