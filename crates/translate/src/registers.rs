//! General registers, sets of them, and the ones that a trace borrows.

use iced_x86::{Instruction, MemoryOperand, OpKind, Register};
use underpass_abi::sys::{UP_SLOT_SP, UP_SLOT_SPILL};

/// [`bit`] by iced-x86's number. Its own way to a register's position takes ten times as long.
const BITS: [u16; 256] = {
    let (mut bits, mut number) = ([0; 256], 0);
    while number < 16 {
        // %ah to %bh lie after %bl.
        bits[Register::AL as usize + number + if number < 4 { 0 } else { 4 }] = 1 << number;
        bits[Register::AH as usize + number % 4] = 1 << (number % 4);
        bits[Register::AX as usize + number] = 1 << number;
        bits[Register::EAX as usize + number] = 1 << number;
        bits[Register::RAX as usize + number] = 1 << number;
        number += 1;
    }
    bits
};

/// A general register of any size, as a member of a set. Any other register is the empty set.
pub(crate) fn bit(register: Register) -> u16 {
    BITS[register as usize]
}

/// The registers in a set, the lowest first.
pub(crate) fn members(mut set: u16) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| Register::RAX + set.trailing_zeros());
        set &= set.wrapping_sub(1);
        lowest
    })
}

pub(crate) fn is_high_byte(register: Register) -> bool {
    (Register::AH..=Register::BH).contains(&register)
}

/// The part of `full` that is as wide as `like`.
pub(crate) fn resized(full: Register, like: Register) -> Register {
    let number = full.number() as u32;
    match like.size() {
        1 if number < 4 => Register::AL + number,
        1 => Register::SPL + (number - 4),
        2 => Register::AX + number,
        4 => Register::EAX + number,
        _ => full,
    }
}

/// The operands that are general registers, each with its position.
pub(crate) fn operands(instruction: &Instruction) -> impl Iterator<Item = (u32, Register)> {
    (0..instruction.op_count())
        .filter(|&operand| instruction.op_kind(operand) == OpKind::Register)
        .map(|operand| (operand, instruction.op_register(operand)))
        .filter(|(_, register)| register.is_gpr())
}

/// The set of those.
pub(crate) fn named(instruction: &Instruction) -> u16 {
    operands(instruction).fold(0, |set, (_, register)| set | bit(register))
}

pub(crate) fn at(base: Register, displacement: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, displacement)
}

/// In a trace, `%rsp` addresses the slots of `uapi/underpass.h`.
pub(crate) fn slot(offset: u32) -> MemoryOperand {
    at(Register::RSP, offset.into())
}

/// Where a recipe's input is saved. The stack pointer needs its slot only to come and go.
pub(crate) fn input_slot() -> MemoryOperand {
    slot(UP_SLOT_SP)
}

/// The trace's own registers. The user's values of them live in the spill slots.
#[derive(Clone, Copy)]
pub(crate) struct Borrowed {
    /// Stands for the user's stack pointer.
    pub stack: Register,
    /// Holds an address, and may keep it from one original instruction to the next.
    pub address: Register,
    /// Holds nothing between bundles, so that any pass may use it there.
    pub value: Register,
    /// Holds the mask, or is `Register::None` where reading its slot each time costs less.
    pub limit: Register,
    /// All of them.
    pub set: u16,
    /// Those that the paths use too, which have to be saved and brought back.
    pub spilled: u16,
}

impl Borrowed {
    /// The slot that holds the user's `register`, if that is borrowed.
    pub fn spill_slot(self, register: Register) -> Option<u32> {
        let all = [self.stack, self.address, self.value, self.limit];
        let position = all.iter().position(|&own| own == register)?;
        (register != Register::None).then_some(UP_SLOT_SPILL + 8 * position as u32)
    }

    pub fn spills(self) -> impl Iterator<Item = (Register, MemoryOperand)> {
        members(self.spilled).filter_map(move |own| Some((own, slot(self.spill_slot(own)?))))
    }

    /// Whether the stack pointer comes and goes through its slot, not straight in its register.
    pub fn stack_is_spilled(self) -> bool {
        self.spilled & bit(self.stack) != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_register_has_the_bit_of_its_full_one() {
        for register in Register::values() {
            let expected = u32::from(register.is_gpr()) << register.full_register().number();
            assert_eq!(u32::from(bit(register)), expected, "{register:?}");
        }
    }
}
