//! Carries a path that one run of a program could not pay for over to the next, so that a program
//! which is too short to pay for its paths learns them over several runs.

use underpass_model::Work;

use super::purchase::REPLAY_SHARE;
use super::state::{Refusal, Site};
use crate::book::{Book, Cuts, Key, Mismatch, SharedBook};
use crate::turn::Turn;

/// A path is not cut for the sake of fewer instructions than this, since each cut costs a link.
const MIN_PIECE: usize = 150;
/// What is left over comes in pieces that any run can pay for.
const LATER_PIECE: usize = 240;

fn translate(
    book: &mut Book,
    (key, walk): (Key, u32),
    turn: &mut Turn<'_>,
) -> Result<(), Mismatch> {
    if book.get(key).is_none() {
        let fragment = turn.translate(book, key, vec![walk])?;
        book.add(fragment);
    }
    Ok(())
}

impl Site {
    /// For a process that has ended: translates as much of its scouted paths as the funds allow. The
    /// rest is stored as it is, if the site's traces cannot pay without it.
    pub fn carry_over(&mut self, turn: &mut Turn<'_>) {
        let Some(shared) = self.book.clone().filter(|_| self.wanted_ns().is_some()) else {
            return;
        };
        if (turn.context.store.borrow_mut()).has_better(turn.program_id, &shared) {
            return;
        }
        let scouted = self.deferrals.drain().filter(|(_, it)| it.hits < u32::MAX);
        let mut scouted = Vec::from_iter(scouted.filter_map(|(key, it)| Some((key, it.path?))));
        scouted.sort_by_key(|(_, path)| path.steps());
        for (key, path) in scouted {
            let mut book = shared.borrow_mut();
            let repeats = path.steps() / REPLAY_SHARE;
            let size = turn.affordable(|size| turn.cost_ns(Work::Learn(size + repeats)));
            let is_needed = book.is_unfinished() && book.waiting.is_empty();
            let is_whole = size >= path.size();
            if book.get(key).is_some() || !(is_whole || is_needed) {
                continue;
            }
            let pays_for_start = is_whole || size >= MIN_PIECE;
            if pays_for_start {
                turn.funds_ns -= turn.cost_ns(Work::Learn(size.min(path.size()) + repeats));
            }
            let cuts = match is_whole {
                true => path.usual_cuts(false),
                false => Cuts {
                    first: if pays_for_start { size } else { LATER_PIECE },
                    later: LATER_PIECE,
                },
            };
            let walks = path.into_walks(&mut book, cuts);
            for (position, (key, walk)) in walks.into_iter().enumerate() {
                let piece = (key, turn.add_walk(&mut book, walk));
                let is_paid = is_whole || (pays_for_start && position == 0);
                let is_done = is_paid && translate(&mut book, piece, turn).is_ok();
                if is_needed && !is_done {
                    book.waiting.push(piece);
                }
            }
            book.leaks &= !book.waiting.is_empty();
            drop(book);
            turn.publish(&shared);
        }
    }
}

/// Translates what earlier runs have left waiting, as far as the funds reach.
pub(super) fn take_up(shared: &SharedBook, turn: &mut Turn<'_>) -> Result<(), Refusal> {
    let first = || shared.borrow().waiting.first().copied();
    while let Some(piece) = first() {
        let mut book = shared.borrow_mut();
        let steps = book.walks.get(piece.1 as usize).map_or(0, |it| it.steps());
        // Decoding the instructions again is half of what it took to scout them.
        let size = steps.min(LATER_PIECE);
        let cost_ns = turn.scouting_ns(size / 2) + turn.cost_ns(Work::Learn(size));
        if !turn.pay(cost_ns) {
            return Err(Refusal::NoFunds(cost_ns));
        }
        turn.context.has_scouted.set(true);
        match translate(&mut book, piece, turn) {
            Ok(()) => _ = book.waiting.remove(0),
            Err(Mismatch::Native) => return Err(Refusal::Never(turn.program.refusal.into())),
            Err(Mismatch::Wrong | Mismatch::TooLarge) => book.waiting.clear(),
        }
        book.leaks &= !book.waiting.is_empty();
        drop(book);
        turn.publish(shared);
    }
    Ok(())
}
