//! Repeats short, busy loops whose other branches all lead out, so that several rounds share one charge
//! to the budget. Each copy has the loop's own tests, and so runs only when the original would.

use crate::ir::{ALWAYS, Body, Input, Label, Op};
use crate::step::Kind;
use crate::trace::Masks;

const ROUNDS: usize = 4;
/// A profile may have seen a loop only once, so this many rounds for each end count as busy.
const MIN_ROUNDS: u32 = 2;
/// The most instructions in a loop that is unrolled, besides its branch.
const MAX_LENGTH: usize = 12;
/// How far to look for the jump that ends such a loop.
const MAX_OPERATIONS: usize = 8 * MAX_LENGTH;

struct Layout<'a> {
    input: &'a Input<'a>,
    ops: &'a [Op],
    /// By node, the position of its instruction.
    positions: Vec<Option<usize>>,
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks == Masks::Naive {
        return;
    }
    let mut positions = vec![None; input.profile.len()];
    for (position, op) in body.ops.iter().enumerate() {
        if let Op::Original(number) = *op {
            positions[number as usize] = Some(position);
        }
    }
    let layout = Layout {
        input,
        ops: &body.ops,
        positions,
    };
    let additions = (0..body.ops.len()).filter_map(|position| match body.ops[position] {
        Op::Original(number) => layout.rounds_after_test(number),
        Op::Head(head, _) => layout.rounds_before_jump(head, position + 1),
        _ => None,
    });
    let mut additions = Vec::from_iter(additions);
    additions.sort_by_key(|it| it.0);
    for (position, rounds) in additions.into_iter().rev() {
        body.ops.splice(position..position, rounds);
    }
}

impl Layout<'_> {
    /// Whether the label is that of a node whose code comes after `position`.
    fn follows(&self, label: Label, position: usize) -> bool {
        self.positions.get(label as usize).copied().flatten() > Some(position)
    }

    /// The operations from `start` up to `end`, if they run one after another or leave for later code.
    fn round(&self, start: usize, end: usize) -> Option<Vec<Op>> {
        let (mut round, mut length) = (Vec::new(), 0);
        for op in self.ops.get(start..end)? {
            match *op {
                Op::Label(_) => continue,
                Op::Original(number) if length < MAX_LENGTH => {
                    let kind = self.input.node(number).step.kind;
                    let is_straight = matches!(kind, Kind::Plain | Kind::Hint | Kind::Jump);
                    (is_straight || kind == Kind::Branch).then_some(())?;
                    length += 1;
                }
                Op::At(_) => {}
                Op::Exit(condition, ..) if condition != ALWAYS => {}
                Op::Jump(condition, label) if condition != ALWAYS && self.follows(label, end) => {}
                _ => return None,
            }
            round.push(*op);
        }
        Some(round)
    }

    /// If the branch `number` closes a loop to unroll: what to insert after its first test, and where.
    fn rounds_after_test(&self, number: u32) -> Option<(usize, Vec<Op>)> {
        let (branch, position) = (self.input.node(number), self.positions[number as usize]?);
        if branch.step.kind != Kind::Branch || branch.taken().ip > branch.place.ip {
            return None;
        }
        let [(after, end), (_, back)] = self.input.profile.ways(number as usize);
        let ends = end.map_or(1, |end| self.input.node(end).visits);
        if branch.visits / MIN_ROUNDS < ends {
            return None;
        }
        let members = self.round(self.positions[back? as usize]?, position)?;
        let stays = branch.step.instruction.code().as_near_branch();
        let leaves = stays.negate_condition_code();
        let mut round = match end {
            Some(end) if self.follows(end, position) => vec![Op::Jump(leaves, end)],
            Some(_) => return None,
            None => Op::unseen(leaves, after, self.input.profile).into(),
        };
        round.extend(members.into_iter().chain([Op::Original(number)]));
        Some((position + 1, round.repeat(ROUNDS - 1)))
    }

    /// The same for a loop from `start` on that has its test in the middle, and so ends with a jump.
    fn rounds_before_jump(&self, head: Label, start: usize) -> Option<(usize, Vec<Op>)> {
        let mut near = self.ops[start..].iter().take(MAX_OPERATIONS);
        let end = start + near.position(|op| !op.falls_through())?;
        matches!(self.ops[end], Op::Jump(_, label) if label == head).then_some(())?;
        let round = self.round(start, end)?;
        let mut nodes = round.iter().filter_map(|op| match *op {
            Op::Original(number) => Some(self.input.node(number)),
            _ => None,
        });
        let (first, last) = (nodes.next()?, nodes.next_back()?);
        let ends = first.visits.saturating_sub(last.visits).max(1);
        (last.step.kind != Kind::Branch && first.visits / MIN_ROUNDS >= ends)
            .then(|| (end, round.repeat(ROUNDS - 1)))
    }
}
