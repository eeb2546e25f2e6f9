//! Which registers hold the same value, up to a constant. One mask can serve them all.

use iced_x86::{Code, Instruction, MemoryOperand, OpKind, Register};
use rustc_hash::FxHashMap;
use underpass_abi::sys::UP_SLOTS_SIZE;

const REGISTERS: usize = 16;
/// The general registers, and then the slots.
const HOLDERS: usize = REGISTERS + UP_SLOTS_SIZE as usize / 8;

/// An unknown quantity, named by a number, plus an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value {
    unknown: u32,
    offset: i64,
}

impl Value {
    pub fn constant(value: u64) -> Self {
        Self::default().plus(value as i64)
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
    fn fresh(&mut self) -> Value {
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

/// What each real register and each slot holds.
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

    pub fn set(&mut self, register: Register, value: Value) {
        self.0[register.number()] = value;
    }

    pub fn in_slot(&self, slot: MemoryOperand) -> Value {
        self.0[REGISTERS + slot.displacement as usize / 8]
    }

    pub fn merge(&mut self, other: &Self, unknowns: &mut Unknowns) {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            if *ours != theirs {
                *ours = unknowns.fresh();
            }
        }
    }

    /// Follows one of the trace's instructions, which writes the registers in `written`.
    pub fn apply(&mut self, instruction: &Instruction, written: u16, unknowns: &mut Unknowns) {
        let result = self.result(instruction, unknowns);
        let mut rest = written;
        while rest != 0 {
            self.0[rest.trailing_zeros() as usize] = unknowns.fresh();
            rest &= rest - 1;
        }
        if let (Some(holder), Some(value)) = (holder(instruction, 0), result) {
            self.0[holder] = value;
        }
    }

    fn result(&self, instruction: &Instruction, unknowns: &mut Unknowns) -> Option<Value> {
        let operand = |number| Some(self.0[holder(instruction, number)?]);
        let immediate = || instruction.immediate(1);
        Some(match instruction.code() {
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 => operand(1)?,
            Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => {
                Value::constant(immediate())
            }
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => operand(0)?.plus(immediate() as i64),
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => operand(0)?.plus(-(immediate() as i64)),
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

/// The user's memory holds nothing for certain, since another thread can change it.
fn holder(instruction: &Instruction, operand: u32) -> Option<usize> {
    let register = instruction.op_register(operand);
    match instruction.op_kind(operand) {
        OpKind::Register if register.is_gpr() => Some(register.full_register().number()),
        OpKind::Memory if instruction.memory_base() == Register::RSP => {
            Some(REGISTERS + instruction.memory_displacement64() as usize / 8)
        }
        _ => None,
    }
}
