//! Which registers hold a value that the code ahead uses as a base. This only guides.

use iced_x86::Code;

use crate::ir::{Holder, Label, Op};
use crate::registers::bit;

/// The set after each operation. A jump back adds nothing to it.
pub(crate) fn bases(ops: &[Op], labels: Label) -> Vec<u16> {
    let (mut after, mut at_labels) = (vec![0; ops.len()], vec![0; labels as usize]);
    let mut wanted = 0;
    for (op, after) in ops.iter().zip(&mut after).rev() {
        if let Op::Jump(..) | Op::Exit(..) | Op::Match(_) = op {
            wanted &= if op.falls_through() { !0 } else { 0 };
            wanted |= op.destination().map_or(0, |it| at_labels[it as usize]);
        }
        *after = wanted;
        match op {
            Op::Machine(machine) if wanted & machine.written != 0 => {
                let it = &machine.instruction;
                wanted &= !machine.written;
                if it.code() == Code::Mov_r64_rm64 && it.op1_register().is_gpr64() {
                    wanted |= bit(it.op1_register());
                }
            }
            Op::Address(address) => {
                if let Holder::Register(base) = address.base
                    && base.is_gpr64()
                {
                    wanted |= bit(base);
                }
            }
            Op::Check(register) => wanted |= bit(*register),
            Op::Label(label) => at_labels[*label as usize] = wanted,
            _ => {}
        }
    }
    after
}
