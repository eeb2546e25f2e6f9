//! Carries a path that one run of a program could not pay for over to the next, so that a program
//! which is too short to pay for its paths learns them over several runs.

use underpass_model::Work;

use super::Site;
use super::growth::Refusal;
use super::purchase::REPLAY_SHARE;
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
    pub fn bequeath(&mut self, turn: &mut Turn<'_>) {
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
            // How many pieces are paid for, and where they end.
            let (paid, cuts) = match size {
                _ if is_whole => (usize::MAX, path.usual_cuts(false)),
                MIN_PIECE.. => (
                    1,
                    Cuts {
                        first: size,
                        later: LATER_PIECE,
                    },
                ),
                _ => (
                    0,
                    Cuts {
                        first: LATER_PIECE,
                        later: LATER_PIECE,
                    },
                ),
            };
            if paid > 0 {
                turn.funds_ns -= turn.cost_ns(Work::Learn(size.min(path.size()) + repeats));
            }
            for (position, (key, walk)) in path.into_walks(&mut book, cuts).into_iter().enumerate()
            {
                let piece = (key, turn.add_walk(&mut book, walk));
                let is_done = position < paid && translate(&mut book, piece, turn).is_ok();
                book.waiting
                    .extend((is_needed && !is_done).then_some(piece));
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
