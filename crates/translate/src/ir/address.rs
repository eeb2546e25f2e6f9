//! One of the user's memory operands, in terms of where the trace keeps its parts.

use iced_x86::{MemoryOperand, Register};
use underpass_abi::sys::UP_SLOT_FS;

use super::machine::Machine;
use crate::registers::{Borrowed, at, slot};
use crate::relocation::Absolute;

/// Where a value is kept. `Register::None` holds zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Register(Register),
    Slot(u32),
}

impl Holder {
    pub const NONE: Self = Self::Register(Register::None);

    /// The holder of one of the user's registers, other than the stack pointer.
    pub fn of(register: Register, own: Borrowed) -> Self {
        let slot = own.spill_slot(register);
        slot.map_or(Self::Register(register), Self::Slot)
    }

    /// A register with the value, which is `spare` if it has to be loaded.
    pub fn read(self, spare: Register, put: &mut impl FnMut(Machine)) -> Register {
        match self {
            Self::Register(register) => register,
            Self::Slot(offset) => {
                put(Machine::load(spare, slot(offset)));
                spare
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub base: Holder,
    pub index: Holder,
    pub scale: u32,
    /// It is wider than 32 bits, or moves with an object, only without a base and an index.
    pub displacement: Absolute,
    pub in_fs: bool,
}

impl Address {
    pub fn at(base: Register) -> Self {
        Self {
            base: Holder::Register(base),
            index: Holder::NONE,
            scale: 1,
            displacement: Absolute::fixed(0),
            in_fs: false,
        }
    }

    /// The same address without its segment, on real registers. May use `address` and `value`.
    pub fn operand(&self, own: Borrowed, put: &mut impl FnMut(Machine)) -> MemoryOperand {
        let Some(displacement) = self.displacement.as_immediate() else {
            put(Machine::constant(own.address, self.displacement));
            return at(own.address, 0);
        };
        MemoryOperand {
            index: self.index.read(own.value, put),
            scale: self.scale,
            ..at(self.base.read(own.address, put), displacement.into())
        }
    }

    /// Puts the whole address into `Borrowed::address`, given its [`Self::operand`].
    pub fn complete(
        &self,
        mut operand: MemoryOperand,
        own: Borrowed,
        put: &mut impl FnMut(Machine),
    ) {
        if self.in_fs {
            if operand.index != Register::None {
                put(Machine::lea(own.address, operand));
                operand = at(own.address, 0);
            }
            put(Machine::load(own.value, slot(UP_SLOT_FS)));
            (operand.index, operand.scale) = (own.value, 1);
        }
        put(Machine::lea(own.address, operand));
    }
}
