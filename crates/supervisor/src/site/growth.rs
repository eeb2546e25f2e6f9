//! Gives a site its first trace, adds fragments at its exits, and merges those that are linked often.

use std::cell::RefCell;
use std::rc::Rc;

use underpass_model::Work;

use super::{Answer, Deferral, Site};
use crate::book::{Book, Entry, Exploration, Fragment, Key, SharedBook, explore};
use crate::turn::Turn;

/// Fragments are merged up to this many instructions.
const MAX_MERGED: usize = 6_000;
/// Bounds the supervisor's memory for one site, in instructions and in paths that wait.
const MAX_BOOK: usize = 400_000;
const MAX_DEFERRALS: usize = 4_096;
/// A site doubts this many dead ends, and one more for each so many of its fragments.
const MAX_DOUBTS: u32 = 4;
const MAX_DEFERRED_STEPS: usize = 200_000;
/// A path is taken to be this long before it has been scouted, and is not cut any shorter.
const TYPICAL_PATH: usize = 100;
/// Each step of a path costs about one part in this many of a new instruction.
const REPLAY_SHARE: usize = 20;

/// Why a path was not learned.
pub(super) enum Refusal {
    /// It may be, once it has been taken this often.
    TooEarly(u32),
    /// It needs this much.
    NoFunds(f64),
    /// The code has changed meanwhile, or is not what a known fragment was made of.
    Stale,
    Never(String),
}

/// Translates a path, and adds its fragments to the book.
fn write_down(
    path: Exploration,
    book: &mut Book,
    turn: &mut Turn<'_>,
) -> Result<Vec<Rc<Fragment>>, Refusal> {
    let mut fragments = Vec::new();
    for (key, walk) in path.into_walks(book, turn.context.policy.takes_long_paths()) {
        let walks = vec![turn.add_walk(book, walk)];
        let fragment = turn.translate(book, key, walks);
        let fragment = fragment.map_err(|_| Refusal::Never(turn.program.refusal.into()))?;
        book.put(Entry {
            fragment: Rc::clone(&fragment),
            is_absorbed: false,
        });
        fragments.push(fragment);
    }
    Ok(fragments)
}

impl Site {
    pub(super) fn hot(&mut self, turn: &mut Turn<'_>) -> Answer {
        let (policy, gaps) = (&turn.context.policy, &turn.question.event.samples);
        self.forget_traces();
        self.near_calls = self.near_calls.saturating_add(gaps.near);
        self.gain_ns = policy.expected_gain_ns(gaps);
        self.path_ns = policy.path_ns(gaps);
        if let Some(objection) = policy.judge_gaps(gaps) {
            return self.drop(objection);
        }
        let outcome = match self.restore(turn) {
            Some(outcome) => outcome,
            None => {
                let fresh = || Rc::new(RefCell::new(Book::new(self.ip, self.nr)));
                let book = self.book.insert(fresh()).clone();
                book.borrow_mut().path_ns = self.path_ns;
                self.learn(&book, Key::ROOT, self.near_calls, turn)
            }
        };
        self.await_funds(&outcome);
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
            Err(Refusal::NoFunds(_)) => {
                let reason = "the program has not yet saved enough to pay for its translation";
                self.stay_native(reason.into(), 0)
            }
        }
    }

    pub(super) fn extend(&mut self, key: Key, turn: &mut Turn<'_>) {
        let Some(book) = self.book.clone() else {
            return;
        };
        let known = book.borrow().get(key);
        // A refusal leaves the exit as it is, and that asks again.
        let outcome = match (known.map(|it| self.reuse(&it, turn)), self.book.clone()) {
            (Some(outcome), Some(own)) if Rc::ptr_eq(&own, &book) => outcome,
            (_, own) => self.learn(&own.unwrap_or(book), key, turn.question.hits, turn),
        };
        self.await_funds(&outcome);
    }

    /// What a path that it has scouted is waiting for.
    pub fn awaited_ns(&self) -> Option<f64> {
        let has_path = self.deferrals.values().any(|it| it.path.is_some());
        self.wanted_ns.filter(|_| has_path)
    }

    fn await_funds(&mut self, outcome: &Result<(), Refusal>) {
        self.wanted_ns = match outcome {
            Err(Refusal::NoFunds(ns)) => Some(*ns),
            _ => None,
        };
    }

    fn defer(&mut self, key: Key, hits: u32, path: Option<Exploration>) {
        let paths = self.deferrals.values().flat_map(|it| &it.path);
        if self.deferrals.len() >= MAX_DEFERRALS
            || (path.is_some() && paths.map(Exploration::steps).sum::<usize>() > MAX_DEFERRED_STEPS)
        {
            self.deferrals.clear();
        }
        self.deferrals.insert(key, Deferral { hits, path });
    }

    /// Whether the policy wants a path that cannot reach a call. It may then be cut short.
    fn takes_dead_end(&mut self, key: Key, path: &mut Exploration, turn: &Turn<'_>) -> bool {
        let policy = &turn.context.policy;
        // The thread runs on while its memory is read, so a prediction may be of a path it never takes.
        if !policy.is_eager()
            && !path.is_too_long()
            && self.doubts < MAX_DOUBTS + self.installed.len() as u32 / MAX_DOUBTS
            && path.cut_at_doubt()
        {
            self.doubts += 1;
            return true;
        }
        if !path.is_too_long() || (policy.is_eager() && path.is_loop()) {
            return policy.is_eager() && path.steps() > 0;
        }
        let gaps = &turn.question.event.samples;
        let has_other_paths = policy.is_eager() || gaps.near < gaps.count - gaps.count / 8;
        path.cut_at_return();
        key == Key::ROOT && has_other_paths
    }

    /// Follows the asking thread for about `steps`, but no further than the funds reach.
    fn scout(
        &mut self,
        book: &mut Book,
        key: Key,
        hits: u32,
        steps: usize,
        turn: &mut Turn<'_>,
    ) -> Result<Exploration, Refusal> {
        let (longest, event) = (turn.context.policy.max_path(), &turn.question.event);
        let limit = turn.affordable(|steps| turn.cost_ns(Work::Scout(steps)));
        // The funds are kept for a path that they can buy whole, or that has been scouted already.
        let is_first = self.wanted_ns.is_none() && key == Key::ROOT;
        let scouting_ns = turn.cost_ns(Work::Scout(steps.clamp(TYPICAL_PATH, 5 * TYPICAL_PATH)));
        let whole_ns = scouting_ns + turn.cost_ns(Work::Learn(steps));
        let wanted_ns = turn
            .awaited_ns
            .map_or(scouting_ns, |other_ns| whole_ns + other_ns);
        if turn.funds_ns < wanted_ns || (is_first && turn.funds_ns < whole_ns) {
            return Err(Refusal::NoFunds(wanted_ns));
        }
        let mut path = explore(book, key, event, limit.min(longest), &mut turn.program);
        turn.funds_ns -= turn.cost_ns(Work::Scout(path.size()));
        if path.is_too_long() && limit < longest {
            path.cut_to(limit);
        } else if let Some(stop) = path.dead_end.clone() {
            self.note(stop.clone());
            if !self.takes_dead_end(key, &mut path, turn) {
                if key != Key::ROOT {
                    self.defer(key, hits.saturating_mul(4), None);
                }
                return Err(Refusal::Never(stop));
            }
        }
        Ok(path)
    }

    /// Returns the path to learn at `key`, once that is due and has been paid for.
    fn buy(
        &mut self,
        book: &mut Book,
        key: Key,
        hits: u32,
        turn: &mut Turn<'_>,
    ) -> Result<Exploration, Refusal> {
        let (policy, profits) = (&turn.context.policy, turn.profits);
        let timed = self.path_ns.filter(|_| key == Key::ROOT);
        let steps = timed.map_or(TYPICAL_PATH, |ns| {
            (ns / turn.context.costs.instruction_ns) as usize
        });
        let guess_ns = turn.cost_ns(Work::Learn(steps.min(10 * TYPICAL_PATH)));
        let due = self.deferrals.get(&key).map(|it| it.hits);
        let is_dead_end = self.deferrals.get(&key).is_some_and(|it| it.path.is_none());
        let (own_hits, hits) = (
            hits,
            if is_dead_end || key == Key::ROOT || !policy.takes_long_paths() {
                hits
            } else {
                self.evidence(hits)
            },
        );
        let due = due.unwrap_or_else(|| policy.hits_to_learn(guess_ns, 0, profits));
        if hits < due {
            return Err(Refusal::TooEarly(due));
        }
        let path = match self.deferrals.get_mut(&key).and_then(|it| it.path.take()) {
            Some(path) => path,
            None => self.scout(book, key, own_hits, steps, turn)?,
        };
        let cost_ns = turn.cost_ns(Work::Learn(path.size() + path.steps() / REPLAY_SHARE));
        let needed = policy.hits_to_learn(cost_ns, path.steps(), profits);
        if hits >= needed && turn.pay(cost_ns) {
            self.deferrals.remove(&key);
            self.misses_used += u64::from(needed);
            return Ok(path);
        }
        self.defer(key, needed, Some(path));
        Err(if hits < needed {
            Refusal::TooEarly(needed)
        } else {
            Refusal::NoFunds(cost_ns)
        })
    }

    /// For a process that has ended: translates as much of its waiting paths as the funds allow, so
    /// that a program which is too short to pay for its paths learns them over several runs.
    pub fn bequeath(&mut self, turn: &mut Turn<'_>) {
        let Some(shared) = self.book.clone().filter(|_| self.wanted_ns.is_some()) else {
            return;
        };
        let waiting = self.deferrals.drain().filter(|(_, it)| it.hits < u32::MAX);
        let mut waiting = Vec::from_iter(waiting.filter_map(|(key, it)| Some((key, it.path?))));
        waiting.sort_by_key(|(_, path)| path.steps());
        for (key, mut path) in waiting {
            let repeats = path.steps() / REPLAY_SHARE;
            let size = turn.affordable(|size| turn.cost_ns(Work::Learn(size + repeats)));
            if size < path.size().min(TYPICAL_PATH / 2) || shared.borrow().get(key).is_some() {
                continue;
            } else if size < path.size() {
                path.cut_to(size);
            }
            turn.funds_ns -= turn.cost_ns(Work::Learn(path.size() + repeats));
            if write_down(path, &mut shared.borrow_mut(), turn).is_ok() {
                turn.publish(&shared);
            }
        }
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

    /// Translates two fragments as one, once their link has cost a good part of that.
    pub(super) fn merge(&mut self, turn: &mut Turn<'_>) {
        let (question, context) = (turn.question, turn.context);
        let (first, second) = (
            self.fragment(question.fragment),
            self.fragment(question.linked),
        );
        let (Some(first), Some(second), Some(shared)) = (first, second, self.book.clone()) else {
            return;
        };
        let latest = shared
            .borrow()
            .get(first.key)
            .filter(|it| it.id != first.id);
        if let Some(latest) = latest {
            // Another process has been here first.
            let _ = self.reuse(&latest, turn);
            return;
        }
        let size = (first.size + second.size) as usize;
        let new = second
            .walks
            .iter()
            .filter(|walk| !first.walks.contains(walk));
        let walks = Vec::from_iter(first.walks.iter().chain(new).copied());
        // A path that is missing loses more than a link.
        if size > MAX_MERGED
            || turn.awaited_ns.is_some()
            || walks.len() == first.walks.len()
            || question.hits < context.policy.links_to_merge(&context.costs, size)
            || !turn.pay(turn.cost_ns(Work::Learn(size)))
        {
            return;
        }
        let mut book = shared.borrow_mut();
        let Ok(fragment) = turn.translate(&mut book, first.key, walks) else {
            return;
        };
        if self.install(&fragment, turn).is_ok() {
            book.absorb(second.key);
            book.put(Entry {
                fragment,
                is_absorbed: false,
            });
            drop(book);
            turn.publish(&shared);
        }
    }
}
