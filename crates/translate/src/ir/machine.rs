//! One x86 instruction on real registers, and the ones that the passes make for themselves.

use iced_x86::{Code, Instruction, MemoryOperand, Mnemonic, OpKind, Register};
use underpass_abi::sys::{UP_PROBE_DISPLACEMENT, UP_SLOT_FLAGS, UP_SLOT_HIGH};

use crate::recipe::Recipe;
use crate::registers::{Borrowed, at, bit, input_slot, named, slot};
use crate::relocation::Absolute;
use crate::step::Effect;

/// Where an instruction's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Assembled,
    /// Assembled, and ends in an address that moves with this object.
    Relocated(u16),
    /// They are those of this node.
    Copied(u16),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub instruction: Instruction,
    pub source: Source,
    /// The general registers whose values it may change.
    pub written: u16,
    /// What it does with the user's flags.
    pub effect: Effect,
    pub faults: bool,
    /// Its memory operand stands for the latest `Op::Address`.
    pub awaits_address: bool,
    /// It is in one *bundle* with the instruction before it. No pass may put code into a bundle,
    /// since `Borrowed::value` can be in use there. At most one member has an effect on the flags.
    pub bundled: bool,
}

/// An operand of one of the passes' own instructions.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Register(Register),
    Memory(MemoryOperand),
    /// An immediate of this kind.
    Immediate(OpKind, i64),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<MemoryOperand> for Operand {
    fn from(memory: MemoryOperand) -> Self {
        Self::Memory(memory)
    }
}

pub(crate) fn set_memory(instruction: &mut Instruction, memory: MemoryOperand) {
    instruction.set_segment_prefix(memory.segment_prefix);
    instruction.set_memory_base(memory.base);
    instruction.set_memory_index(memory.index);
    instruction.set_memory_index_scale(memory.scale);
    instruction.set_memory_displacement64(memory.displacement as u64);
    instruction.set_memory_displ_size(match memory.base {
        Register::None => 8,
        // Without a displacement this one's x87 opcode could be 0, which stands for none.
        _ if instruction.code() == Code::Fadd_m32fp => 1,
        _ => (memory.displacement != 0).into(),
    });
}

impl Machine {
    /// An instruction that writes no register, and whose effect on the flags is the caller's affair.
    pub fn of(instruction: Instruction) -> Self {
        Self {
            instruction,
            source: Source::Assembled,
            written: 0,
            effect: Effect::Ignores,
            faults: false,
            awaits_address: false,
            bundled: false,
        }
    }

    /// The same from its parts. It faults if an operand is the user's memory.
    #[inline(always)]
    pub fn reading<const N: usize>(code: Code, operands: [Operand; N]) -> Self {
        let mut machine = Self::of(Instruction::new());
        let instruction = &mut machine.instruction;
        instruction.set_code(code);
        for (position, operand) in (0..).zip(operands) {
            match operand {
                Operand::Register(register) => instruction.set_op_register(position, register),
                Operand::Memory(memory) => {
                    instruction.set_op_kind(position, OpKind::Memory);
                    set_memory(instruction, memory);
                    machine.faults = memory.base != Register::RSP && code != Code::Lea_r64_m;
                }
                Operand::Immediate(kind, value) => {
                    instruction.set_op_kind(position, kind);
                    instruction.set_immediate_i64(position, value);
                }
            }
        }
        machine
    }

    /// The same for an instruction that writes its first operand.
    #[inline(always)]
    pub fn writing<const N: usize>(code: Code, operands: [Operand; N]) -> Self {
        let mut machine = Self::reading(code, operands);
        if let Operand::Register(register) = operands[0] {
            machine.written = bit(register);
        }
        machine
    }

    pub fn load(to: Register, from: impl Into<Operand>) -> Self {
        Self::writing(Code::Mov_r64_rm64, [to.into(), from.into()])
    }

    pub fn store(to: MemoryOperand, from: Register) -> Self {
        Self::writing(Code::Mov_rm64_r64, [to.into(), from.into()])
    }

    pub fn lea(to: Register, address: MemoryOperand) -> Self {
        Self::writing(Code::Lea_r64_m, [to.into(), address.into()])
    }

    pub fn rotate_right(to: Register, from: Register, bits: i64) -> Self {
        let bits = Operand::Immediate(OpKind::Immediate8, bits);
        Self::writing(Code::VEX_Rorx_r64_rm64_imm8, [to.into(), from.into(), bits])
    }

    pub fn constant(to: Register, Absolute { address, object }: Absolute) -> Self {
        if object.is_none() && address >> 32 == 0 {
            let value = Operand::Immediate(OpKind::Immediate32, address as i64);
            return Self::writing(Code::Mov_r32_imm32, [to.full_register32().into(), value]);
        }
        let value = Operand::Immediate(OpKind::Immediate64, address as i64);
        Self {
            source: object.map_or(Source::Assembled, Source::Relocated),
            ..Self::writing(Code::Mov_r64_imm64, [to.into(), value])
        }
    }

    pub fn memory(&self) -> MemoryOperand {
        let it = &self.instruction;
        MemoryOperand {
            index: it.memory_index(),
            scale: it.memory_index_scale(),
            segment_prefix: it.segment_prefix(),
            ..at(it.memory_base(), it.memory_displacement64() as i64)
        }
    }

    /// For a borrowed register, which a recipe's instructions do not count as `written`.
    pub fn may_write(&self, register: Register) -> bool {
        let it = &self.instruction;
        let only_reads = matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
            || (it.mnemonic() == Mnemonic::Mov && it.op0_register().full_register() != register);
        !only_reads && named(it) & bit(register) != 0
    }

    /// The object that its immediate moves with.
    pub fn object(&self) -> Option<u16> {
        match self.source {
            Source::Relocated(object) => Some(object),
            _ => None,
        }
    }
}

/// Faults unless `register` is below 2^47, and leaves the flags alone. Uses `Borrowed::value`.
pub(crate) fn probe(register: Register, own: Borrowed) -> [Machine; 2] {
    let high = [own.value.into(), register.into(), slot(UP_SLOT_HIGH).into()];
    let byte = at(own.value, UP_PROBE_DISPLACEMENT.into());
    [
        Machine::writing(Code::VEX_Pext_r64_r64_rm64, high),
        Machine::writing(
            Code::Movzx_r32_rm8,
            [own.value.full_register32().into(), byte.into()],
        ),
    ]
}

/// The instructions that carry out a recipe. They may use `Borrowed::value`.
pub(crate) fn make_flags(recipe: &Recipe, own: Borrowed, mut put: impl FnMut(Machine)) {
    match *recipe {
        Recipe::Entry | Recipe::Saved => {
            let (rax, ah, al) = (Register::RAX, Register::AH.into(), Register::AL.into());
            let add = |to, bias| {
                let bias = Operand::Immediate(OpKind::Immediate8, bias);
                Machine::reading(Code::Add_rm8_imm8, [to, bias])
            };
            put(Machine::load(own.value, rax));
            if *recipe == Recipe::Saved {
                put(Machine::load(rax, input_slot()));
                put(add(al, 0x7f));
            } else {
                put(Machine::load(rax, slot(UP_SLOT_FLAGS)));
                // The upper byte is 0x0a with the overflow flag, and 0x02 without.
                put(add(ah, 0x78));
                put(Machine::reading(Code::Mov_r8_rm8, [ah, al]));
            }
            put(Machine::reading(Code::Sahf, []));
            put(Machine::load(rax, own.value));
        }
        Recipe::Equal => {
            let any = own.stack.full_register32().into();
            put(Machine::reading(Code::Cmp_r32_rm32, [any, any]));
        }
        Recipe::Repeat(instruction) => put(Machine::of(instruction)),
        Recipe::Redo { operation, input } => {
            if input.holder.is_none() {
                put(Machine::load(own.value, input_slot()));
            }
            let holder = input.holder.unwrap_or(own.value);
            if holder != own.value || input.displacement != 0 {
                put(Machine::lea(
                    own.value,
                    at(holder, input.displacement.into()),
                ));
            }
            if let Some(code) = input.inverse {
                let mut inverse = operation;
                inverse.set_code(code);
                put(Machine::of(inverse));
            }
            put(Machine::of(operation));
        }
    }
}
