//! How the user's flags can be made again. Where they can, a guard is free to compare and to `and`,
//! which is much quicker than the instructions that leave the flags alone.

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register, RflagsBits};

use crate::assembler::bit;
use crate::step::has_memory;

const ARITHMETIC: u32 = RflagsBits::OF
    | RflagsBits::SF
    | RflagsBits::ZF
    | RflagsBits::AF
    | RflagsBits::CF
    | RflagsBits::PF;

/// Code, in real registers, that sets the flags to what they are now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Recipe {
    /// Compare anything with itself.
    Equal,
    /// This `cmp` or `test` of registers.
    Repeat(Instruction),
    /// Add or subtract the same constant, on a copy of `base + displacement`.
    Redo {
        operation: Instruction,
        base: Register,
        displacement: i32,
    },
}

impl Recipe {
    /// The registers that must keep their values.
    pub fn needs(&self) -> u16 {
        match self {
            Self::Equal => 0,
            Self::Repeat(instruction) => (0..2)
                .filter(|&operand| instruction.op_kind(operand) == OpKind::Register)
                .fold(0, |set, operand| {
                    set | bit(instruction.op_register(operand))
                }),
            Self::Redo { base, .. } => bit(*base),
        }
    }

    /// Whether this tests all of `register`, as a mask that changes nothing does.
    pub fn tests(&self, register: Register) -> bool {
        matches!(self, Self::Repeat(test) if test.code() == Code::Test_rm64_r64
            && [test.op0_register(), test.op1_register()] == [register; 2])
    }

    fn after(instruction: &Instruction) -> Option<Self> {
        use Mnemonic::*;
        let to = instruction.op0_register();
        let with_itself =
            instruction.op1_kind() == OpKind::Register && instruction.op1_register() == to;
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
            Add | Sub if to.size() >= 4 => {
                let amount = instruction.try_immediate(1).ok()? as i32;
                Some(Self::Redo {
                    operation: *instruction,
                    base: to.full_register(),
                    displacement: match instruction.mnemonic() {
                        Add => amount.checked_neg()?,
                        _ => amount,
                    },
                })
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flags {
    pub recipe: Option<Recipe>,
    /// If the zero flag is set, all are as `Recipe::Equal` makes them.
    pub zero_is_equal: bool,
    /// The CPU's flags are not the user's, which are about to be overwritten unseen.
    pub stale: bool,
}

impl Flags {
    pub const EQUAL: Self = Self {
        recipe: Some(Recipe::Equal),
        zero_is_equal: true,
        stale: false,
    };

    /// Follows an instruction that has the user's effect on the flags.
    pub fn apply(&mut self, instruction: &Instruction, written: u16) {
        use Mnemonic::*;
        // iced-x86 takes some counts to change nothing, where CPUs still set the overflow flag.
        let shifts = matches!(
            instruction.mnemonic(),
            Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shr | Shld | Shrd
        );
        if shifts || instruction.rflags_modified() != 0 {
            *self = Self {
                recipe: Recipe::after(instruction),
                zero_is_equal: matches!(instruction.mnemonic(), Cmp | Sub | Test | And | Or | Xor),
                stale: false,
            };
        } else if self
            .recipe
            .is_some_and(|recipe| recipe.needs() & written != 0)
        {
            self.recipe = None;
        }
    }

    /// Learns from the way that a branch went.
    pub fn assume_zero(&mut self) {
        if self.zero_is_equal {
            self.recipe = Some(Recipe::Equal);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.recipe.take_if(|recipe| Some(*recipe) != other.recipe);
        self.zero_is_equal &= other.zero_is_equal;
        self.stale |= other.stale;
    }
}

/// What an original instruction, which can neither fault nor end a trace, does to the flags.
#[derive(PartialEq, Eq)]
pub(crate) enum Quiet {
    Ignores,
    Overwrites,
}

pub(crate) fn quiet(instruction: &Instruction) -> Option<Quiet> {
    use Mnemonic::*;
    let simple = (0..instruction.op_count()).all(|operand| {
        let register = instruction.op_register(operand);
        instruction.op_kind(operand) != OpKind::Register
            || (register.is_gpr() && register.size() >= 4)
            || (register.is_gpr8() && !(Register::AH..=Register::BH).contains(&register))
    });
    match instruction.mnemonic() {
        _ if !simple => None,
        Lea if (instruction.memory_displacement64() as i64).unsigned_abs() < 1 << 30 => {
            Some(Quiet::Ignores)
        }
        _ if has_memory(instruction) => None,
        Mov | Movzx | Movsx | Movsxd => Some(Quiet::Ignores),
        Cmp | Test | Add | Sub | And | Or | Xor | Neg => {
            debug_assert_eq!(instruction.rflags_modified(), ARITHMETIC);
            Some(Quiet::Overwrites)
        }
        _ => None,
    }
}
