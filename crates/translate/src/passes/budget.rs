//! Works out what each round of a loop has to pay, and ends the paths that would be too long.
//!
//! The *depth* at an instruction is the most that can have run unpaid before it, counted as the
//! verifier counts it. A jump back pays for all that its round has added. Charges change no state of
//! the user's, and one that fails ends the trace at a snapshot.

use underpass_abi::sys::{UP_EXIT_BUDGET, UP_MAX_DEPTH};

use crate::ir::{Body, Charge, Input, Op};

const SPEND_LENGTH: u32 = 5;
/// More than the code for one node, with the exit and the epilogue after it.
const MARGIN: u32 = 600;

pub(crate) fn run(body: &mut Body, _: &Input<'_>) {
    let mut depths = vec![0; body.labels as usize];
    // The declaration of the borrowed registers comes first.
    let mut depth = 1;
    for op in &mut body.ops {
        match op {
            Op::Origin(number) if depth > UP_MAX_DEPTH - MARGIN => {
                body.cuts.push((*number, UP_EXIT_BUDGET));
                depth = 0;
            }
            Op::Label(label) => depth = depth.max(depths[*label as usize]),
            Op::Head(label, _) => {
                depth += 1;
                depths[*label as usize] = depth;
            }
            Op::Spend(charge, amount) => {
                depth += SPEND_LENGTH;
                if let Charge::Round(head) = *charge {
                    *amount = (depth + 1).saturating_sub(depths[head as usize]);
                    depth = depth.saturating_sub(*amount);
                }
            }
            Op::Jump(_, label) => {
                depth += 1;
                depths[*label as usize] = depth.max(depths[*label as usize]);
            }
            Op::Machine(_) | Op::Exit(..) => depth += 1,
            _ => {}
        }
        if !op.falls_through() {
            depth = 0;
        }
    }
}
