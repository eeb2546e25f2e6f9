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

/// If the node `branch` closes such a loop: the numbers of the loop's other nodes.
fn short_loop(profile: &Profile, branch: u32) -> Option<Vec<u32>> {
    let branch = &profile.nodes[branch as usize];
    if branch.step.kind != Kind::Branch || branch.taken().ip > branch.place.ip {
        return None;
    }
    let after = profile.number(branch.next());
    let ends = after.map_or(1, |number| profile.nodes[number].visits);
    if branch.visits / (ROUNDS as u32) < ends {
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
    if input.masks == Masks::Naive || !body.ops.iter().any(|op| matches!(op, Op::Head(..))) {
        return;
    }
    let profile = input.profile;
    // By node, whether its instruction is in the body at all, and whether it has been passed.
    let mut present = vec![false; profile.len()];
    let mut passed = vec![false; profile.len()];
    for op in &body.ops {
        if let Op::Original(number) = *op {
            present[number as usize] = true;
        }
    }
    body.rewrite(|ops, body| {
        for &op in ops {
            body.ops.push(op);
            let (Op::Original(number) | Op::Label(number)) = op else {
                continue;
            };
            let Some(is_passed) = passed.get_mut(number as usize) else {
                continue;
            };
            *is_passed = true;
            let members = matches!(op, Op::Original(_)).then(|| short_loop(profile, number));
            let Some(members) = members.flatten() else {
                continue;
            };
            let branch = input.node(number);
            let end = profile.number(branch.next());
            if end.is_some_and(|end| passed[end]) || members.iter().any(|&it| !present[it as usize])
            {
                continue;
            }
            let leaves = branch
                .step
                .instruction
                .code()
                .as_near_branch()
                .negate_condition_code();
            for _ in 1..ROUNDS {
                match end {
                    Some(end) => body.ops.push(Op::Jump(leaves, end as u32)),
                    None => body.ops.extend([
                        Op::At(branch.next()),
                        Op::Exit(leaves, UP_EXIT_UNKNOWN_TARGET, None),
                    ]),
                }
                body.ops
                    .extend(members.iter().chain([&number]).copied().map(Op::Original));
            }
        }
    });
}
