//! Repeats short, busy loops whose other branches all lead out, so that several rounds share one charge
//! to the budget. Each copy starts with the loop's own test, and so runs only when the original would.

use crate::ir::{ALWAYS, Body, Input, Label, Op};
use crate::step::Kind;
use crate::trace::Masks;

const ROUNDS: usize = 4;
/// The most instructions in a loop that is unrolled, besides its branch.
const MAX_LENGTH: usize = 12;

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
    let mut branches = Vec::new();
    for (position, op) in body.ops.iter().enumerate() {
        if let Op::Original(number) = *op {
            positions[number as usize] = Some(position);
            branches.extend((input.node(number).step.kind == Kind::Branch).then_some(number));
        }
    }
    let layout = Layout {
        input,
        ops: &body.ops,
        positions,
    };
    let additions = Vec::from_iter(branches.into_iter().filter_map(|it| layout.more_rounds(it)));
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
                    matches!(kind, Kind::Plain | Kind::Hint | Kind::Branch).then_some(())?;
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
    fn more_rounds(&self, number: u32) -> Option<(usize, Vec<Op>)> {
        let (branch, position) = (self.input.node(number), self.positions[number as usize]?);
        if branch.taken().ip > branch.place.ip {
            return None;
        }
        let [(after, end), (_, back)] = self.input.profile.ways(number as usize);
        let ends = end.map_or(1, |end| self.input.node(end).visits);
        if branch.visits / (ROUNDS as u32) < ends {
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
}
