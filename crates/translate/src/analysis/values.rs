//! Which registers hold the same value, up to a constant. One mask can serve them all.

use iced_x86::{Code, Mnemonic, Register};
use rustc_hash::FxHashMap;

use super::uses::{HOLDERS, REGISTERS, holder};
use crate::ir::{Holder, Machine};
use crate::relocation::Absolute;

/// From this one on, an unknown is how far an object has moved.
const OBJECTS: u32 = 1 << 31;

/// An unknown quantity, named by a number, plus an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    unknown: u32,
    offset: i64,
}

impl Value {
    pub fn constant(value: u64) -> Self {
        Self::default().plus(value as i64)
    }

    pub fn absolute(Absolute { address, object }: Absolute) -> Self {
        Self {
            unknown: object.map_or(0, |object| OBJECTS + u32::from(object)),
            offset: address as i64,
        }
    }

    pub fn as_absolute(self) -> Option<Absolute> {
        let object = self.unknown.checked_sub(OBJECTS).map(|it| it as u16);
        let address = self.offset as u64;
        (self.unknown == 0 || object.is_some()).then_some(Absolute { address, object })
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.unknown == 0).then_some(self.offset as u64)
    }

    pub fn plus(self, distance: i64) -> Self {
        Self {
            offset: self.offset.wrapping_add(distance),
            ..self
        }
    }

    /// `self - other`, if that is the same in every run.
    pub fn beyond(self, other: Self) -> Option<i64> {
        (self.unknown == other.unknown).then(|| self.offset.wrapping_sub(other.offset))
    }
}

/// Hands out the names of unknowns. A name stands for the result of one place in the code, so
/// every value has to be forgotten at a loop's head.
#[derive(Default)]
pub(crate) struct Unknowns {
    last: u32,
    sums: FxHashMap<(u32, u32, u32), u32>,
}

impl Unknowns {
    pub fn fresh(&mut self) -> Value {
        self.last += 1;
        Value {
            unknown: self.last,
            offset: 0,
        }
    }

    pub fn sum(&mut self, base: Value, index: Value, scale: u32) -> Value {
        let unknown = match (base.unknown, index.unknown, scale) {
            (unknown, 0, _) | (0, unknown, 1) => unknown,
            terms => *self.sums.entry(terms).or_insert_with(|| {
                self.last += 1;
                self.last
            }),
        };
        Value { unknown, ..base }.plus(index.offset.wrapping_mul(scale.into()))
    }
}

/// What each real register and each slot holds. Another thread can change the user's memory, so
/// that holds nothing for certain.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Values([Value; HOLDERS]);

impl Values {
    pub fn unknown(unknowns: &mut Unknowns) -> Self {
        Self(std::array::from_fn(|_| unknowns.fresh()))
    }

    /// `Register::None` counts as zero.
    pub fn of(&self, register: Register) -> Value {
        match register {
            Register::None => Value::constant(0),
            _ => self.0[register.number()],
        }
    }

    pub fn in_holder(&self, holder: Holder) -> Value {
        match holder {
            Holder::Register(register) => self.of(register),
            Holder::Slot(offset) => self.0[REGISTERS + offset as usize / 8],
        }
    }

    pub fn merge(&mut self, other: &Self, unknowns: &mut Unknowns) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            if *ours != theirs {
                *ours = unknowns.fresh();
            }
        }
    }

    pub fn apply(&mut self, machine: &Machine, unknowns: &mut Unknowns) {
        let result = self.result(machine, unknowns);
        let mut rest = machine.written;
        while rest != 0 {
            self.0[rest.trailing_zeros() as usize] = unknowns.fresh();
            rest &= rest - 1;
        }
        if let Some(value) = result
            && let Some(holder) = holder(&machine.instruction, 0)
        {
            self.0[holder] = value;
        }
    }

    /// Whether `machine` moves a whole value to where that is already.
    pub fn changes_nothing(&self, machine: &Machine, unknowns: &mut Unknowns) -> bool {
        let it = &machine.instruction;
        it.mnemonic() == Mnemonic::Mov
            && (holder(it, 0).zip(self.result(machine, unknowns)))
                .is_some_and(|(holder, value)| self.0[holder] == value)
    }

    fn result(&self, machine: &Machine, unknowns: &mut Unknowns) -> Option<Value> {
        let instruction = &machine.instruction;
        let operand = |number| Some(self.0[holder(instruction, number)?]);
        let immediate = || instruction.immediate(1);
        Some(match instruction.code() {
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 => operand(1)?,
            Code::Mov_r32_rm32 | Code::Mov_rm32_r32 => {
                Value::constant(operand(1)?.as_constant()? & u64::from(u32::MAX))
            }
            Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => {
                Value::absolute(Absolute {
                    address: immediate(),
                    object: machine.object(),
                })
            }
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => operand(0)?.plus(immediate() as i64),
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => {
                operand(0)?.plus((immediate() as i64).wrapping_neg())
            }
            Code::Lea_r64_m => {
                let base = self.of(instruction.memory_base());
                let index = self.of(instruction.memory_index());
                let sum = unknowns.sum(base, index, instruction.memory_index_scale());
                sum.plus(instruction.memory_displacement64() as i64)
            }
            _ => return None,
        })
    }
}
