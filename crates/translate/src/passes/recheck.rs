//! Makes a trace compare generated code with the bytes that it was translated from.
//!
//! A *stretch* is a run of generated instructions that follow one another in memory. It ends after
//! anything that may store, since that may change the code, by any mapping. It also ends at each
//! branch, so the program's wait for another thread's patch comes before the comparison. A
//! difference ends the trace before the stretch, and the new code runs natively.

use crate::ir::{Body, Input, Op};
use crate::profile::Node;
use crate::step::Kind;

/// This keeps the code for one stretch within the margin of the `budget` pass.
const MAX_STEPS: usize = 24;

fn leads_straight_to(node: &Node, next: &Node) -> bool {
    let step = &node.step;
    matches!(step.kind, Kind::Plain | Kind::Hint | Kind::Pop)
        && !step.may_store()
        && step.instruction.next_ip() == next.place.ip
}

/// The stretch that `ops` begin with.
fn stretch<'a>(ops: &[Op], input: &Input<'a>) -> Vec<&'a Node> {
    let mut nodes: Vec<&Node> = Vec::new();
    for op in ops.iter().take(MAX_STEPS) {
        let Op::Original(number) = *op else { break };
        let node = input.node(number);
        if !node.step.is_generated || nodes.last().is_some_and(|it| !leads_straight_to(it, node)) {
            break;
        }
        nodes.push(node);
    }
    nodes
}

/// The offset and the size of each comparison for `length` bytes. The last may overlap the others.
fn pieces(length: usize) -> impl Iterator<Item = (usize, usize)> {
    let size = 1 << length.ilog2().min(3);
    let rest = length % size;
    let last = (rest > 0).then(|| rest.next_power_of_two());
    let whole = (0..length / size).map(move |number| (number * size, size));
    whole.chain(last.map(move |size| (length - size, size)))
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if !input.profile.steps().any(|step| step.is_generated) {
        return;
    }
    body.rewrite(|ops, body| {
        let mut ops = &*ops;
        while !ops.is_empty() {
            let nodes = stretch(ops, input);
            if let Some(first) = nodes.first() {
                let bytes = Vec::from_iter(nodes.iter().flat_map(|it| it.step.bytes()).copied());
                body.ops.push(Op::At(first.place));
                for (offset, size) in pieces(bytes.len()) {
                    let address = first.place.ip + offset as u64;
                    body.ops.push(Op::expect(address, &bytes[offset..][..size]));
                }
            }
            let (done, rest) = ops.split_at(nodes.len().max(1));
            body.ops.extend_from_slice(done);
            ops = rest;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::pieces;

    #[test]
    fn the_pieces_cover_each_byte_and_no_other() {
        for length in 1..100 {
            let mut is_covered = vec![false; length];
            for (offset, size) in pieces(length) {
                assert!([1, 2, 4, 8].contains(&size));
                is_covered[offset..offset + size].fill(true);
            }
            assert!(!is_covered.contains(&false), "{length}");
            assert!(pieces(length).count() <= length / 8 + 2);
        }
    }
}
