//! Drops a load from a slot into a register that already holds the slot's value.
//!
//! Earlier passes take `Borrowed::value` to hold nothing between bundles, so they load it anew for
//! each use of a borrowed register. Dropping such a load changes no value and loses no mask.

use iced_x86::{Code, Register};

use crate::ir::{Body, Input, Machine, Op};

/// The slot and the register that a whole move is between, and whether it is a load.
fn slot_move(machine: &Machine) -> Option<(u32, Register, bool)> {
    let it = &machine.instruction;
    let slot = (it.memory_base() == Register::RSP).then(|| it.memory_displacement32())?;
    match it.code() {
        Code::Mov_r64_rm64 => Some((slot, it.op0_register(), true)),
        Code::Mov_rm64_r64 => Some((slot, it.op1_register(), false)),
        _ => None,
    }
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    // The slot that `value` is a copy of.
    let (value, mut copied) = (input.own.value, None);
    let mut starts_bundle = false;
    body.ops.retain_mut(|op| {
        match op {
            Op::Machine(machine) => {
                machine.bundled &= !std::mem::take(&mut starts_bundle);
                match slot_move(machine) {
                    Some((slot, register, true)) if register == value && copied == Some(slot) => {
                        starts_bundle = true;
                        return false;
                    }
                    Some((slot, register, _)) if register == value => copied = Some(slot),
                    Some((slot, _, false)) if copied == Some(slot) => copied = None,
                    Some(_) => {}
                    None if machine.may_write(value) => copied = None,
                    None => {}
                }
            }
            Op::Label(_) | Op::Head(..) | Op::Spend(..) => copied = None,
            _ => {}
        }
        true
    });
}
