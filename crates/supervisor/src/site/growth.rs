//! Gives a site its first trace, and adds fragments at its exits.

use std::cell::RefCell;
use std::rc::Rc;

use super::state::{Answer, NO_FUNDS, Refusal, Site, Wait};
use crate::book::{Book, Exploration, Fragment, Key, SharedBook};
use crate::turn::Turn;

/// Bounds the supervisor's memory for one site, in instructions.
const MAX_BOOK: usize = 400_000;
/// An exit that is this many times rarer than one that waits for funds may not take them.
const MAX_RARITY: u32 = 4;

/// Translates a path, and adds its fragments to the book.
fn write_down(
    path: Exploration,
    book: &mut Book,
    turn: &mut Turn<'_>,
) -> Result<Vec<Rc<Fragment>>, Refusal> {
    let mut fragments = Vec::new();
    let cuts = path.usual_cuts(turn.context.policy.takes_long_paths());
    for (key, walk) in path.into_walks(book, cuts) {
        let walks = vec![turn.add_walk(book, walk)];
        let fragment = turn.translate(book, key, walks);
        let fragment = fragment.map_err(|_| Refusal::Never(turn.program.refusal.into()))?;
        book.add(Rc::clone(&fragment));
        fragments.push(fragment);
    }
    book.leaks = false;
    Ok(fragments)
}

impl Site {
    pub(super) fn hot(&mut self, turn: &mut Turn<'_>) -> Answer {
        let (policy, gaps) = (&turn.context.policy, &turn.question.event.samples);
        self.forget_traces();
        self.wait = Wait::Nothing;
        self.near_calls = self.near_calls.saturating_add(gaps.near);
        self.gain_ns = policy.expected_gain_ns(gaps);
        self.path_ns = policy.path_ns(gaps);
        if let Some(objection) = policy.judge_gaps(gaps) {
            return self.drop(objection);
        }
        if let Some(answer) = self.give_way(turn) {
            return answer;
        }
        let outcome = match self.restore(turn) {
            Some(outcome) => outcome,
            None => {
                self.has_found_book = false;
                let fresh = || Rc::new(RefCell::new(Book::new(self.ip, self.nr)));
                let book = self.book.insert(fresh()).clone();
                book.borrow_mut().path_ns = self.path_ns;
                self.learn(&book, Key::ROOT, self.near_calls, turn)
            }
        };
        self.wait_after(Key::ROOT, &outcome);
        match outcome {
            Ok(()) | Err(Refusal::Stale) => Answer::Keep,
            Err(Refusal::Never(reason)) => self.drop(reason),
            Err(Refusal::TooEarly(hits)) => {
                // The calls until then need no timing, and count as if they were like these.
                let calls = (hits - self.near_calls)
                    .saturating_sub(gaps.near)
                    .min(1 << 16);
                self.near_calls += calls;
                let reason = "it has made too few calls to repay its translation";
                self.stay_native(reason.into(), calls)
            }
            Err(Refusal::NoFunds(_)) => self.stay_native(NO_FUNDS.into(), 0),
        }
    }

    pub(super) fn extend(&mut self, key: Key, turn: &mut Turn<'_>) {
        let Some(book) = self.book.clone() else {
            return;
        };
        let hits = turn.question.hits;
        if turn.awaits_merger && self.is_settled() {
            return;
        }
        self.starved.take_if(|it| it.0 == key);
        if self.starved.is_some_and(|it| hits < it.1 / MAX_RARITY) {
            return;
        }
        let known = book.borrow().get(key);
        // A refusal leaves the exit as it is, and that asks again.
        let outcome = match (known.map(|it| self.reuse(&it, turn)), self.book.clone()) {
            (Some(outcome), Some(own)) if Rc::ptr_eq(&own, &book) => outcome,
            (_, own) => self.learn(&own.unwrap_or(book), key, hits, turn),
        };
        if matches!(outcome, Err(Refusal::NoFunds(_))) && self.starved.is_none_or(|it| it.1 < hits)
        {
            self.starved = Some((key, hits));
        }
        self.wait_after(key, &outcome);
    }

    fn wait_after(&mut self, key: Key, outcome: &Result<(), Refusal>) {
        self.wait = match *outcome {
            Err(Refusal::NoFunds(ns)) => Wait::Funds(ns),
            Err(Refusal::TooEarly(due))
                if due < u32::MAX && key != Key::ROOT && !self.is_dead_end(key) =>
            {
                Wait::Exits
            }
            _ => Wait::Nothing,
        };
    }

    /// Learns the path that the asking thread is about to take, from `key` on.
    fn learn(
        &mut self,
        shared: &SharedBook,
        key: Key,
        hits: u32,
        turn: &mut Turn<'_>,
    ) -> Result<(), Refusal> {
        let mut book = shared.borrow_mut();
        if book.size() > MAX_BOOK {
            let reason = format!("the site's paths have more than {MAX_BOOK} instructions");
            self.note(reason.clone());
            return Err(Refusal::Never(reason));
        }
        let path = self.buy(&mut book, key, hits, turn)?;
        let fragments = write_down(path, &mut book, turn)?;
        drop(book);
        // What a fragment leads to is there before it.
        for fragment in fragments.iter().rev() {
            self.install(fragment, turn)?;
        }
        turn.publish(shared);
        Ok(())
    }
}
