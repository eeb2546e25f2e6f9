//! Takes a slot's value from a register that still holds it, or drops a load that changes nothing.
//!
//! Earlier passes take `Borrowed::value` to hold nothing between bundles, so they load it anew for
//! each use of a borrowed register. Neither change alters a value or loses a mask.

use iced_x86::{Code, Register};
use underpass_abi::sys::UP_SLOT_FS;

use crate::analysis::uses::Uses;
use crate::ir::{Body, Input, Machine, Op};
use crate::registers::{bit, members};
use crate::trace::Masks;

/// Those after these hold constants that are seldom loaded twice.
const SLOTS: usize = UP_SLOT_FS as usize / 8 + 1;

/// The slot and the register that a whole move is between, and whether it is a load.
fn slot_move(machine: &Machine) -> Option<(usize, Register, bool)> {
    let it = &machine.instruction;
    let offset = it.memory_displacement32();
    let slot = (it.memory_base() == Register::RSP && offset <= UP_SLOT_FS)
        .then_some(offset as usize / 8)?;
    match it.code() {
        Code::Mov_r64_rm64 => Some((slot, it.op0_register(), true)),
        Code::Mov_rm64_r64 => Some((slot, it.op1_register(), false)),
        _ => None,
    }
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks == Masks::Naive {
        return;
    }
    // By slot, the registers that are copies of it.
    let mut copies = [0u16; SLOTS];
    let mut starts_bundle = false;
    body.ops.retain_mut(|op| {
        let Op::Machine(machine) = op else {
            if matches!(op, Op::Label(_) | Op::Head(..) | Op::Spend(..)) {
                copies.fill(0);
            }
            return true;
        };
        machine.bundled &= !std::mem::take(&mut starts_bundle);
        let moved = slot_move(machine);
        match moved {
            Some((slot, register, true)) if copies[slot] & bit(register) != 0 => {
                starts_bundle = true;
                return false;
            }
            Some((slot, register, true)) => {
                if let Some(copy) = members(copies[slot]).next() {
                    machine.instruction = Machine::load(register, copy).instruction;
                }
            }
            Some((slot, _, false)) => copies[slot] = 0,
            _ => {}
        }
        if copies != [0; SLOTS] {
            let changed = Uses::of(machine, input.own).changed as u16;
            copies.iter_mut().for_each(|it| *it &= !changed);
        }
        if let Some((slot, register, _)) = moved {
            copies[slot] |= bit(register);
        }
        true
    });
}
