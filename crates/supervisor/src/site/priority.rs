//! Which of a process's hot sites gets the funds first: the one that repays them soonest.

use underpass_model::Work;

use super::state::{Answer, NO_FUNDS, Site};
use crate::turn::{Claim, Turn};

/// A site waits for another that repays this many times as fast.
const MUCH_FASTER: f64 = 4.0;
/// The other may have gone cold, so a site passes up the funds only this often.
const MAX_PASSES: u32 = 8;
/// For this many calls a site lets others be hot before it.
const YIELDED_CALLS: u32 = 256;
/// A site that is too rare is sampled again after half as many calls as it has made, or this many.
const MAX_OUTNUMBERED_CALLS: u32 = 4_096;
/// About what a stored book takes.
const BYTES_PER_INSTRUCTION: usize = 44;

const OUTNUMBERED: &str = "its calls are too few beside those that stay native";

impl Site {
    fn payback(&self) -> Option<f64> {
        Some(self.gain_ns? / self.path_ns?.max(1.0))
    }

    pub fn claim(&self) -> Option<Claim> {
        Some(Claim {
            payback: self.payback().filter(|_| self.installed.is_empty())?,
            wanted_ns: self.wanted_ns()?,
        })
    }

    /// Leaves a hot site native for a while, if the process's other sites should come first.
    pub(super) fn give_way(&mut self, turn: &Turn<'_>) -> Option<Answer> {
        if self.is_outnumbered(turn) {
            let calls = u32::try_from(self.census.native / 2).unwrap_or(u32::MAX);
            return Some(self.stay_native(OUTNUMBERED.into(), calls.min(MAX_OUTNUMBERED_CALLS)));
        }
        let is_new = std::mem::take(&mut self.is_new);
        let yields = (is_new && self.is_dear_to_restore(turn)) || self.passes_funds_up(turn);
        yields.then(|| self.stay_native(NO_FUNDS.into(), YIELDED_CALLS))
    }

    /// Whether another site has of late made so many more native calls that this one could not
    /// repay their hook. That matters only while no site keeps the process hooked anyway.
    fn is_outnumbered(&mut self, turn: &Turn<'_>) -> bool {
        let now = (self.census.native, turn.busiest_native);
        let then = std::mem::replace(&mut self.natives_when_hot, now);
        let (own, others) = (now.0.saturating_sub(then.0), now.1.saturating_sub(then.1));
        !turn.has_paying_site && turn.context.policy.is_outnumbered(own, others)
    }

    /// Whether its stored traces would take so much of the funds that cheaper sites should ask first.
    fn is_dear_to_restore(&self, turn: &Turn<'_>) -> bool {
        let Some(place) = self.place(turn) else {
            return false;
        };
        let mut store = turn.context.store.borrow_mut();
        let cost_ns = |bytes| turn.cost_ns(Work::Reuse(bytes / BYTES_PER_INSTRUCTION));
        let bytes = store.bytes_if_not_least(turn.program_id, &place);
        bytes.is_some_and(|bytes| cost_ns(bytes) > turn.funds_ns / 4.0)
    }

    /// Whether it leaves the funds to a site that repays them much sooner.
    fn passes_funds_up(&mut self, turn: &Turn<'_>) -> bool {
        let Some((other, own)) = turn.best_claim.zip(self.payback()) else {
            return false;
        };
        let passes = other.payback > MUCH_FASTER * own && self.passes < MAX_PASSES;
        self.passes += u32::from(passes && turn.funds_ns >= other.wanted_ns);
        passes
    }
}
