//! How the user's flags can be made again. Where they can, a guard is free to compare and to `and`,
//! which is much quicker than the instructions that leave the flags alone.

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

use crate::registers::{Borrowed, bit, is_high_byte, named, operands, resized};
use crate::step::has_memory;

/// Code, in real registers, that sets the flags to what the user's are now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recipe {
    /// They are those that the trace began with, which the module has put in a slot.
    Entry,
    /// They are in the slot for an input, as `lahf` and `seto` left them in %ax.
    Saved,
    /// Compare anything with itself.
    Equal,
    /// This `cmp` or `test` of registers.
    Repeat(Instruction),
    /// Put `input` in `Borrowed::value`, and run `operation` on that. Its other operand is a
    /// constant or one of the user's registers.
    Redo {
        operation: Instruction,
        input: Input,
    },
}

/// What an operand was before an operation changed it, or before something else took its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    /// `None` stands for the slot that is set aside for this, and `Register::None` for zero.
    pub holder: Option<Register>,
    pub displacement: i32,
    /// The operation, as which of its kind, has to be undone first.
    pub inverse: Option<Code>,
}

impl Input {
    pub const SAVED: Self = Self {
        holder: None,
        displacement: 0,
        inverse: None,
    };

    pub fn at(holder: Register, displacement: i32) -> Self {
        Self {
            holder: Some(holder),
            displacement,
            inverse: None,
        }
    }
}

impl Recipe {
    /// Runs `operation` with `input` wherever it names `replaced`.
    pub fn redo(
        mut operation: Instruction,
        replaced: Register,
        input: Input,
        own: Borrowed,
    ) -> Option<Self> {
        for (operand, register) in operands(&operation.clone()) {
            if is_high_byte(register) {
                return None;
            } else if bit(register) == bit(replaced) {
                operation.set_op_register(operand, resized(own.value, register));
            } else if own.set & bit(register) != 0 {
                return None;
            }
        }
        Some(Self::Redo { operation, input })
    }

    /// The registers that must keep their values.
    pub fn needs(&self, own: Borrowed) -> u16 {
        match self {
            Self::Entry | Self::Saved | Self::Equal => 0,
            Self::Repeat(instruction) => named(instruction),
            Self::Redo { operation, input } => {
                let holder = input.holder.filter(|&it| it != Register::None);
                named(operation) & !bit(own.value) | holder.map_or(0, bit)
            }
        }
    }

    /// The same recipe for when `register` has moved to the slot.
    pub fn without(self, register: Register, own: Borrowed) -> Option<Self> {
        match self {
            Self::Repeat(operation) => Self::redo(operation, register, Input::SAVED, own),
            Self::Redo { operation, input } if input.holder == Some(register) => {
                let input = Input {
                    holder: None,
                    ..input
                };
                Some(Self::Redo { operation, input })
            }
            _ => None,
        }
    }

    /// Whether this tests all of `register`, as a mask that changes nothing does.
    pub fn tests(&self, register: Register) -> bool {
        matches!(self, Self::Repeat(test) if test.code() == Code::Test_rm64_r64
            && [test.op0_register(), test.op1_register()] == [register; 2])
    }

    /// The recipe for the flags that `instruction` has just set, if there is one.
    pub fn after(instruction: &Instruction, own: Borrowed) -> Option<Self> {
        use Mnemonic::*;
        let to = instruction.op0_register();
        let with_itself =
            instruction.op1_kind() == OpKind::Register && instruction.op1_register() == to;
        let result = |displacement| Input::at(to.full_register(), displacement);
        match instruction.mnemonic() {
            Cmp | Test if !has_memory(instruction) => Some(Self::Repeat(*instruction)),
            _ if instruction.op0_kind() != OpKind::Register => None,
            Xor | Sub if with_itself => Some(Self::Equal),
            And | Or | Xor => {
                let test = match to.size() {
                    1 => Code::Test_rm8_r8,
                    2 => Code::Test_rm16_r16,
                    4 => Code::Test_rm32_r32,
                    _ => Code::Test_rm64_r64,
                };
                Instruction::with2(test, to, to).ok().map(Self::Repeat)
            }
            _ if with_itself || has_memory(instruction) || to.size() < 4 => None,
            Add | Sub if instruction.op1_kind() != OpKind::Register => {
                let amount = instruction.immediate(1) as i32;
                let displacement = match instruction.mnemonic() {
                    Add => amount.checked_neg()?,
                    _ => amount,
                };
                Self::redo(*instruction, to, result(displacement), own)
            }
            Add | Sub | Neg => {
                let inverse = Some(match (instruction.mnemonic(), to.size()) {
                    (Add, 4) => Code::Sub_r32_rm32,
                    (Add, _) => Code::Sub_r64_rm64,
                    (Sub, 4) => Code::Add_r32_rm32,
                    (Sub, _) => Code::Add_r64_rm64,
                    _ => instruction.code(),
                });
                let input = Input {
                    inverse,
                    ..result(0)
                };
                Self::redo(*instruction, to, input, own)
            }
            _ => None,
        }
    }
}
