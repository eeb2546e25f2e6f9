//! Repeats short, busy loops that have no other branch, so that several rounds share one charge to
//! the budget. Each copy starts with the loop's own test, and so runs only when the original would.

use underpass_abi::sys::UP_EXIT_UNKNOWN_TARGET;

use crate::ir::{Body, Input, Op};
use crate::profile::Profile;
use crate::step::Kind;
use crate::trace::Masks;

const ROUNDS: usize = 4;
/// The most instructions in a loop that is unrolled, besides its branch.
const MAX_LENGTH: usize = 12;

/// If the node `number` closes such a loop: the numbers of the loop's other nodes.
fn short_loop(profile: &Profile, number: u32) -> Option<Vec<u32>> {
    let branch = &profile.nodes[number as usize];
    if branch.step.kind != Kind::Branch || branch.taken().ip > branch.place.ip {
        return None;
    }
    let [(_, after), (_, back)] = profile.ways(number as usize);
    let ends = after.map_or(1, |after| profile.nodes[after as usize].visits);
    if back.is_none() || branch.visits / (ROUNDS as u32) < ends {
        return None;
    }
    let mut members = Vec::new();
    let mut place = branch.taken();
    while place != branch.place {
        let number = profile.number(place)?;
        let node = &profile.nodes[number];
        if members.len() == MAX_LENGTH || !matches!(node.step.kind, Kind::Plain | Kind::Hint) {
            return None;
        }
        members.push(number as u32);
        place = node.next();
    }
    Some(members)
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks == Masks::Naive {
        return;
    }
    // By node, the position of its instruction in the body.
    let mut positions = vec![None; input.profile.len()];
    let mut branches = Vec::new();
    for (position, op) in body.ops.iter().enumerate() {
        match *op {
            Op::Original(number) => positions[number as usize] = Some(position),
            // Nothing lies between a node's instruction and its first jump.
            Op::Jump(..) | Op::At(_) if position > 0 => {
                if let Op::Original(number) = body.ops[position - 1] {
                    branches.push((position, number));
                }
            }
            _ => {}
        }
    }
    for &(position, number) in branches.iter().rev() {
        if let Some(rounds) = more_rounds(input, number, &positions) {
            body.ops.splice(position..position, rounds);
        }
    }
}

/// What follows the first test of the node `number`, if that closes a loop to unroll.
fn more_rounds(input: &Input<'_>, number: u32, positions: &[Option<usize>]) -> Option<Vec<Op>> {
    let members = short_loop(input.profile, number)?;
    let branch = input.node(number);
    let [(_, end), _] = input.profile.ways(number as usize);
    // The way out has to lead forwards, and no member may have been cut.
    if end.is_some_and(|end| positions[end as usize] < positions[number as usize])
        || members.iter().any(|&it| positions[it as usize].is_none())
    {
        return None;
    }
    let stays = branch.step.instruction.code().as_near_branch();
    let leaves = stays.negate_condition_code();
    let mut round = match end {
        Some(end) => vec![Op::Jump(leaves, end)],
        None => vec![
            Op::At(branch.next()),
            Op::Exit(leaves, UP_EXIT_UNKNOWN_TARGET, None),
        ],
    };
    round.extend(members.into_iter().chain([number]).map(Op::Original));
    Some(round.repeat(ROUNDS - 1))
}
