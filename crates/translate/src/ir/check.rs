//! The invariants of the IR, which debug builds check after each pass.

use super::body::Body;
use super::op::{Charge, Match, Op, Target};

/// How far the passes have come, and so which operations may appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Original,
    Lowered,
    Guarded,
    Final,
}

/// The first and the last level at which an operation may appear.
fn levels(op: &Op) -> (Level, Level) {
    use Level::*;
    match op {
        Op::Original(_) | Op::Transfer(_) | Op::At(_) => (Original, Original),
        Op::Exit(_, _, Some(Target::Pending | Target::Top)) => (Original, Original),
        Op::Label(_) | Op::Head(..) | Op::Jump(..) | Op::Exit(..) => (Original, Final),
        Op::Match(Match { target, .. }) if *target == Target::Pending => (Original, Lowered),
        Op::Match(_) => (Lowered, Guarded),
        Op::Address(_) => (Lowered, Lowered),
        Op::Confirm(_) => (Guarded, Guarded),
        Op::Machine(machine) if machine.awaits_address => (Lowered, Lowered),
        Op::Check(_) | Op::Defer(_) | Op::Expect(_) => (Original, Guarded),
        Op::Origin(_) => (Original, Final),
        Op::Snapshot(_) | Op::Machine(_) | Op::Spend(..) => (Lowered, Final),
    }
}

/// Returns the position of the first operation that breaks an invariant, and which.
pub(crate) fn check(body: &Body, level: Level) -> Result<(), (usize, &'static str)> {
    let labels = body.labels as usize;
    let (mut placed, mut awaited) = (vec![false; labels], vec![false; labels]);
    let (mut reached, mut described, mut in_bundle) = (true, false, false);
    let mut paid = None;
    for (position, op) in body.ops.iter().enumerate() {
        let demand = |holds: bool, rule| if holds { Ok(()) } else { Err((position, rule)) };
        let (first, last) = levels(op);
        demand((first..=last).contains(&level), "it is of another level")?;
        if let Op::Label(label) | Op::Head(label, _) = *op {
            let label = label as usize;
            demand(!placed[label], "a label is placed twice")?;
            placed[label] = true;
            let joins = std::mem::take(&mut awaited[label]);
            (reached, described) = (reached || joins, described && !joins);
        }
        demand(reached, "nothing leads here")?;
        let lowered = level > Level::Original;
        demand(!lowered || described || !op.can_end_trace(), "no snapshot")?;
        if let Some(label) = op.destination() {
            let back = placed[label as usize];
            awaited[label as usize] = !back;
            demand(
                !lowered || back == (paid == Some(label)),
                "a round is not paid for",
            )?;
        }
        match *op {
            Op::Snapshot(_) => described = true,
            Op::Machine(machine) => demand(in_bundle || !machine.bundled, "a bundle is split")?,
            _ => {}
        }
        in_bundle = matches!(op, Op::Machine(_)) || (in_bundle && matches!(op, Op::Snapshot(_)));
        paid = match *op {
            Op::Spend(Charge::Round(head), _) => Some(head),
            _ => None,
        };
        reached = op.falls_through();
    }
    match reached || awaited.contains(&true) {
        true => Err((body.ops.len(), "control leaves the body")),
        false => Ok(()),
    }
}
