//! Gives a form random operands, with addresses that mostly lead to the program's data.

use iced_x86::{
    Code, EncodingKind, Instruction, MemoryOperand, Mnemonic, OpCodeOperandKind as Field, OpKind,
    Register, RoundingControl,
};

use crate::forms::has_memory;
use crate::generator::{Generator, general};
use crate::memory::data_address;
use crate::values::word;

pub fn with_memory(mut instruction: Instruction, memory: MemoryOperand) -> Instruction {
    instruction.set_segment_prefix(memory.segment_prefix);
    instruction.set_memory_base(memory.base);
    instruction.set_memory_index(memory.index);
    instruction.set_memory_index_scale(memory.scale);
    instruction.set_memory_displacement64(memory.displacement as u64);
    instruction.set_memory_displ_size(memory.displ_size);
    instruction
}

impl Generator {
    /// Writes an instruction of this form, after whatever sets its address up.
    pub fn instance(&mut self, form: &Instruction) {
        let mut form = *form;
        if form.is_string_instruction() {
            self.aim_string();
        } else if has_memory(&form) {
            let alignment = form.memory_size().size().next_power_of_two();
            form = with_memory(form, self.address(alignment as u64));
        }
        // Some choices cannot be encoded, such as a high byte beside %r8.
        for attempt in 0.. {
            assert!(attempt < 1000, "cannot encode {form}");
            let instruction = self.vary(form);
            self.aim_bit_offset(&instruction);
            if self.try_emit(instruction) {
                break;
            }
        }
    }

    /// Most often brings the offset of a bit test near enough to reach mapped memory.
    fn aim_bit_offset(&mut self, instruction: &Instruction) {
        use iced_x86::Mnemonic::{Bt, Btc, Btr, Bts};
        let offset = instruction.op1_register();
        let is_bit_test = matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc);
        if is_bit_test && has_memory(instruction) && offset.is_gpr() && self.rng.u8(..4) != 0 {
            let (code, bits) = (Code::Mov_rm64_imm32, self.rng.i32(-3000..3000));
            self.try_emit(Instruction::with2(code, offset.full_register(), bits).unwrap());
        }
    }

    fn vary(&mut self, mut instruction: Instruction) -> Instruction {
        let info = instruction.op_code();
        for (operand, &field) in (0..).zip(info.op_kinds()) {
            let register = instruction.op_register(operand);
            let value = word(&mut self.rng);
            match (instruction.op_kind(operand), field) {
                (_, Field::al | Field::cl | Field::ax | Field::eax | Field::rax) => {}
                (_, Field::st0 | Field::imm8_const_1) => {}
                (OpKind::Register, _) => {
                    let evex = info.encoding() == EncodingKind::EVEX;
                    instruction.set_op_register(operand, self.like(register, operand, evex));
                }
                (OpKind::Immediate8to16 | OpKind::Immediate8to32 | OpKind::Immediate8to64, _) => {
                    instruction.set_immediate_i64(operand, (value as i8).into());
                }
                (OpKind::Immediate32to64, _) => {
                    instruction.set_immediate_i64(operand, (value as i32).into());
                }
                _ => drop(instruction.try_set_immediate_u64(operand, value)),
            }
        }
        let memory = has_memory(&instruction);
        let rng = &mut self.rng;
        instruction.set_has_lock_prefix(info.can_use_lock_prefix() && memory && rng.u8(..4) == 0);
        instruction.set_is_broadcast(info.can_broadcast() && memory && rng.bool());
        if info.can_use_op_mask_register() && rng.bool() {
            instruction.set_op_mask(Register::K0 + rng.u32(1..8));
            let stores = instruction.op0_kind() == OpKind::Memory;
            instruction
                .set_zeroing_masking(info.can_use_zeroing_masking() && !stores && rng.bool());
        }
        if info.can_use_rounding_control() && !memory {
            instruction.set_rounding_control(RoundingControl::try_from(rng.usize(..5)).unwrap());
        } else if info.can_suppress_all_exceptions() && !memory {
            instruction.set_suppress_all_exceptions(rng.bool());
        }
        instruction
    }

    /// Another register of the same class. The first operand is the one usually written.
    fn like(&mut self, register: Register, operand: u32, evex: bool) -> Register {
        if !register.is_gpr() {
            let count = match register {
                _ if !register.is_vector_register() => 8,
                _ if evex => 32,
                _ => 16,
            };
            return register.base() + self.rng.u32(..count);
        }
        let full = if operand == 0 {
            self.scratch()
        } else {
            general(self.rng.usize(..16))
        };
        let number = full.number() as u32;
        match register.size() {
            1 if number < 4 => Register::AL + number + 4 * self.rng.u32(..2),
            1 => Register::SPL + (number - 4),
            _ => register.base() + number,
        }
    }

    fn aim_string(&mut self) {
        for register in [Register::RSI, Register::RDI] {
            let address = self.data_pointer() + self.rng.u64(..8);
            let address = self.poisoned(address).unwrap_or(address);
            self.load_opaque(register, address);
        }
        let count = match self.rng.u16(..200) {
            0 => word(&mut self.rng),
            1..20 => 0,
            _ => self.rng.u64(..80),
        };
        self.load_opaque(Register::RCX, count);
    }

    /// An operand in any addressing form.
    pub fn address(&mut self, alignment: u64) -> MemoryOperand {
        let alignment = if self.rng.u8(..30) == 0 { 1 } else { alignment };
        let target = self.data_pointer() & !(alignment.max(8) - 1);
        let near = self.rng.i64(-0x100..0x100) & -(alignment as i64);
        let scale = 1 << self.rng.u32(..4);
        let low = data_address(self.base) >> 31 == 0;
        let (pointer, index) = (self.pointer(), self.index());
        let [own, own_index] = self.two_scratch();
        let operand = |base, index: Register, displacement, segment| {
            let scale = if index == Register::None { 1 } else { scale };
            let size = if base == Register::None { 8 } else { 1 };
            MemoryOperand::new(base, index, scale, displacement, size, false, segment)
        };
        let (none, fs) = (Register::None, Register::FS);

        let shape = self.rng.u8(..24);
        let bad = self.poisoned(target);
        match (shape, bad) {
            (0..6, None) => operand(pointer, none, near, none),
            (6..10, None) => operand(Register::RSP, none, near.abs() + 0x80, none),
            (10..12, None) => operand(pointer, index, near, none),
            (12, None) => operand(Register::RSP, index, near.abs() + 0x80, none),
            (13..15, None) => operand(Register::RIP, none, target as i64, none),
            (15, None) if low => operand(none, none, target as i64, none),
            (16, None) if low => operand(none, index, target as i64, none),
            (17, None) => operand(none, none, near, fs),
            (18, None) => operand(pointer, none, near, Register::DS),
            // The rest make their registers add up to the target, whatever that is.
            _ => {
                let mut rng = self.rng.fork();
                let displacement = match rng.u8(..6) {
                    0 => (word(&mut rng) as i32).into(),
                    1 => 0,
                    _ => near,
                };
                let mut rest = bad.unwrap_or(target).wrapping_sub(displacement as u64);
                let in_fs = rng.u8(..5) == 0;
                if in_fs {
                    rest = rest.wrapping_sub(self.start.fs_base);
                }
                let indexed = rng.u8(..3) == 0;
                if indexed {
                    let value = self.index_value(own_index);
                    rest = rest.wrapping_sub(value.wrapping_mul(scale.into()));
                }
                let on_stack = bad.is_some() && (6..10).contains(&shape);
                let base = if on_stack { Register::RSP } else { own };
                self.load_opaque(base, rest);
                let index = if indexed { own_index } else { none };
                operand(base, index, displacement, if in_fs { fs } else { none })
            }
        }
    }

    /// Sets an index in one of the ways that compilers do, and returns its value.
    fn index_value(&mut self, register: Register) -> u64 {
        let value = word(&mut self.rng);
        self.load_opaque(register, value);
        let number = register.number() as u32;
        let (low, half) = (Register::EAX + number, Register::AX + number);
        let (code, to, from, value) = match self.rng.u8(..5) {
            0 => (Code::Mov_r32_rm32, low, low, (value as u32).into()),
            1 => (Code::Movzx_r32_rm16, low, half, (value as u16).into()),
            2 => (Code::Movsxd_r64_rm32, register, low, value as i32 as u64),
            _ => return value,
        };
        self.emit(Instruction::with2(code, to, from));
        value
    }

    /// One of the forms that make up most of a compiler's output.
    pub fn common_form(&mut self) -> Instruction {
        use Mnemonic::*;
        const COMMON: [Mnemonic; 10] = [Mov, Mov, Mov, Lea, Add, Sub, Cmp, Test, Movzx, Xor];
        let wanted = COMMON[self.rng.usize(..COMMON.len())];
        let forms = &crate::forms::CATALOGUE.integer;
        std::iter::repeat_with(|| forms[self.rng.usize(..forms.len())])
            .find(|form| form.mnemonic() == wanted)
            .unwrap()
    }
}
