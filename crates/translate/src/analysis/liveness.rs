//! What the code ahead wants of the present flags, up to the next instruction that changes them.

use iced_x86::Code;

use crate::ir::{ALWAYS, Label, Op};
use crate::step::Effect;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// The flags are overwritten before anything can read them, fault or leave. This is certain.
    pub dead: bool,
    /// The likeliest way has a guard, which is cheaper if it may change the flags. This only guides.
    pub guarded: bool,
}

pub(crate) struct Liveness {
    /// The demand before each operation, and one more for the end.
    pub before: Vec<Demand>,
    /// By label: the demand there, and how many ways lead there.
    pub labels: Vec<(Demand, u32)>,
}

pub(crate) fn liveness(ops: &[Op], labels: Label) -> Liveness {
    let mut before = vec![Demand::default(); ops.len() + 1];
    let mut labels = vec![(Demand::default(), 0); labels as usize];
    let mut demand = Demand::default();
    for (position, op) in ops.iter().enumerate().rev() {
        if let Some(label) = op.destination() {
            labels[label as usize].1 += 1;
        }
        match *op {
            Op::Machine(ref machine) => {
                demand.guarded &= !machine.effect.changes();
                demand.dead = !machine.faults
                    && match machine.effect {
                        Effect::Ignores => demand.dead,
                        effect => effect == Effect::Overwrites,
                    };
            }
            Op::Label(label) => {
                let falls = position == 0 || ops[position - 1].falls_through();
                labels[label as usize] = (demand, falls.into());
            }
            Op::Check(_) | Op::Match(_) | Op::Expect(_) | Op::Confirm(_) => {
                (demand.dead, demand.guarded) = (false, true);
            }
            Op::Defer(_) => (demand.dead, demand.guarded) = (true, false),
            // A head is seen after the jumps back to it, so these find the flags alive.
            Op::Jump(ALWAYS, label) => demand = labels[label as usize].0,
            // Where this branch is not taken, that alone tells all the flags.
            Op::Jump(Code::Jne_rel32_64, _) | Op::Exit(Code::Jne_rel32_64 | ALWAYS, ..) => {
                demand = Demand::default();
            }
            Op::Head(..) => demand = Demand::default(),
            Op::Jump(..) | Op::Exit(..) | Op::Spend(..) => demand.dead = false,
            _ => {}
        }
        before[position] = demand;
    }
    Liveness { before, labels }
}
