//! Discards the fragments whose generated code has changed, and leaves code native that changes too
//! often to pay.

use underpass_model::Work;

use super::state::{Answer, Site};
use crate::book::{Fragment, Key};
use crate::turn::Turn;

const CHANGES_TOO_OFTEN: &str = "its generated code changes too often to pay";
/// After a change that came too soon, the code stays native for this many of its site's calls. That
/// is four times as many after each further one, up to this many times.
const FIRST_WAIT: u64 = 64;
const MAX_STRIKES: u32 = 9;
/// A fragment has lasted long enough after this many runs, where the policy has no opinion.
const MIN_LIFE: u32 = 2_048;
/// A book starts afresh once it has this many more walks than fragments.
const MAX_SPARE_WALKS: usize = 1_024;

impl Site {
    pub(super) fn is_barred(&self, key: Key) -> bool {
        (self.churn.get(&key)).is_some_and(|it| self.site_runs() < it.barred_until)
    }

    pub(super) fn has_churned(&self, key: Key) -> bool {
        self.churn.get(&key).is_some_and(|it| it.strikes > 1)
    }

    /// Books a change, and returns for how many calls the code is to stay native.
    fn strike(&mut self, fragment: &Fragment, turn: &Turn<'_>) -> u64 {
        let (runs, size) = (self.site_runs(), fragment.size as usize);
        let life = runs.saturating_sub(self.installed[&fragment.key].baseline.site_runs);
        let cost_ns = turn.cost_ns(Work::Learn(size));
        let repaid_after = match turn.context.policy.hits_to_learn(cost_ns, size, true) {
            0 => MIN_LIFE,
            hits => hits.saturating_mul(2),
        };
        let churn = self.churn.entry(fragment.key).or_default();
        churn.strikes = match life >= repaid_after.into() {
            true => 0,
            false => (churn.strikes + 1).min(MAX_STRIKES),
        };
        let wait = (churn.strikes.checked_sub(2)).map_or(0, |more| FIRST_WAIT << (2 * more));
        churn.barred_until = runs + wait;
        wait
    }

    /// Discards an installed fragment once two looks in a row have found the same other code in its
    /// place. Code that is different each time is not worth learning, and is left to the verdict.
    pub(super) fn discard_if_replaced(
        &mut self,
        fragment: &Fragment,
        turn: &mut Turn<'_>,
    ) -> Option<Answer> {
        if fragment.pages.is_empty() {
            return None;
        }
        let has_changed = fragment.has_changed(&mut turn.program);
        let now = has_changed.then(|| turn.program.digest(&fragment.ranges));
        let before = std::mem::replace(&mut self.churn.entry(fragment.key).or_default().seen, now);
        (has_changed && before == now).then(|| self.discard(fragment, turn))
    }

    pub(super) fn discard(&mut self, fragment: &Fragment, turn: &Turn<'_>) -> Answer {
        let wait = self.strike(fragment, turn);
        if wait > 0 {
            self.note(CHANGES_TOO_OFTEN.into());
        }
        let is_cluttered = self.book.as_ref().is_some_and(|book| {
            let book = book.borrow();
            book.walks.len() > book.entries().len() + MAX_SPARE_WALKS
        });
        if fragment.key == Key::ROOT || is_cluttered {
            self.forget_code();
            let reason = if wait > 0 {
                CHANGES_TOO_OFTEN
            } else {
                "its code has changed"
            };
            return self.stay_native(reason.into(), wait as u32);
        }
        // If this fails, the fragment's own comparison goes on keeping it from running.
        let (context, process) = (turn.context, turn.question.event.process);
        let _ = (context.device).unlink(process, self.ip, fragment.key.into());
        self.forget_fragment(fragment.key);
        self.leave_book(fragment.key);
        Answer::Keep
    }
}
