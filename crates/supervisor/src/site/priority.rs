//! Which of a process's hot sites gets the funds first: the one that repays them soonest.

use super::state::Site;
use crate::turn::{Claim, Turn};

/// A site waits for another that repays this many times as fast.
const MUCH_FASTER: f64 = 4.0;
/// The other may have gone cold, so a site passes up the funds only this often.
const MAX_PASSES: u32 = 8;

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

    /// Whether another site has of late made so many more native calls that this one could not
    /// repay their hook. That matters only while no site keeps the process hooked anyway.
    pub(super) fn is_outnumbered(&mut self, turn: &Turn<'_>) -> bool {
        let now = (self.census.native, turn.busiest_native);
        let then = std::mem::replace(&mut self.natives_when_hot, now);
        let (own, others) = (now.0.saturating_sub(then.0), now.1.saturating_sub(then.1));
        !turn.has_paying_site && turn.context.policy.is_outnumbered(own, others)
    }

    /// Whether it leaves the funds to a site that repays them much sooner.
    pub(super) fn passes_funds_up(&mut self, turn: &Turn<'_>) -> bool {
        let Some((other, own)) = turn.best_claim.zip(self.payback()) else {
            return false;
        };
        let passes = other.payback > MUCH_FASTER * own && self.passes < MAX_PASSES;
        self.passes += u32::from(passes && turn.funds_ns >= other.wanted_ns);
        passes
    }
}
