//! How many instructions a trace runs, against how many the original does.

use crate::ir::{Body, Op};
use crate::passes::budget::SPEND_LENGTH;
use crate::profile::Profile;
use crate::trace::Weight;

/// Counts each node as often as the profile's paths ran it. `body` is final.
pub(crate) fn weight(body: &Body, profile: &Profile) -> Weight {
    // By node: how many copies of it there are, and their instructions.
    let mut sizes = vec![(0, 0); profile.len().max(1)];
    let mut node = 0;
    for op in &body.ops {
        match *op {
            Op::Origin(number) => {
                node = number as usize;
                sizes[node].0 += 1;
            }
            Op::Machine(_) | Op::Jump(..) | Op::Exit(..) | Op::Head(..) => sizes[node].1 += 1,
            Op::Spend(..) => sizes[node].1 += SPEND_LENGTH,
            _ => {}
        }
    }
    let mut weight = Weight::default();
    for (node, (copies, instructions)) in profile.nodes.iter().zip(sizes) {
        let visits = u64::from(node.visits);
        if let Some(translated) = (visits * u64::from(instructions)).checked_div(copies) {
            weight.original += visits;
            weight.translated += translated;
        }
    }
    weight
}
