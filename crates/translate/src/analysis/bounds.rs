//! What the verifier will know about the size of each register's value.
//!
//! This follows `kernel/verifier/bounds.c`. Knowing less costs a needless mask, and knowing more
//! gets the trace refused.

use iced_x86::{Code, OpKind, Register};
use underpass_abi::sys::{UP_ADDRESS_BITS, UP_SLOT_FS, UP_SLOT_LOW};
use underpass_verifier::sys::UP_MAX_STEP;

use crate::ir::Machine;
use crate::registers::bit;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    /// The registers that may be the base of an address.
    pub masked: u16,
    /// Those of them that are below 2^32, and may be an index.
    pub small: u16,
}

/// Whether a masked register keeps its mask when this is added to it.
pub(crate) fn is_step(distance: u64) -> bool {
    distance < UP_MAX_STEP.into()
}

impl Bounds {
    pub fn is_masked(self, register: Register) -> bool {
        register.is_gpr64() && self.masked & bit(register) != 0
    }

    pub fn is_small(self, register: Register) -> bool {
        register.is_gpr64() && self.small & bit(register) != 0
    }

    pub fn merge(&mut self, other: Self) {
        self.masked &= other.masked;
        self.small &= other.small;
    }

    pub fn forget(&mut self, registers: u16) {
        self.masked &= !registers;
        self.small &= !registers;
    }

    pub fn apply(&mut self, machine: &Machine) {
        if machine.written == 0 {
            return;
        }
        let (masked, small) = self.result(machine);
        self.forget(machine.written);
        if masked || small {
            let result = bit(machine.instruction.op0_register());
            self.masked |= result;
            self.small |= if small { result } else { 0 };
        }
    }

    /// Whether the instruction's first operand becomes a masked register, and a small one.
    fn result(self, machine: &Machine) -> (bool, bool) {
        use Code::*;
        let it = &machine.instruction;
        if it.op0_kind() != OpKind::Register {
            return (false, false);
        }
        let (from, base) = (it.op1_register(), it.memory_base());
        let displacement = it.memory_displacement64();
        match it.code() {
            Movzx_r32_rm8 | Movzx_r64_rm8 | Movzx_r32_rm16 | Movzx_r64_rm16 | Mov_r32_rm32
            | Mov_rm32_r32 | Mov_r32_imm32 | Lea_r32_m | Add_rm32_r32 | And_rm32_r32
            | Xor_rm32_r32 | Add_rm32_imm8 | Add_rm32_imm32 | Sub_rm32_imm8 | Sub_rm32_imm32
            | And_rm32_imm8 | And_rm32_imm32 | Or_rm32_imm8 | Or_rm32_imm32 | Xor_rm32_imm8
            | Xor_rm32_imm32 | Adc_rm32_imm8 | Sbb_rm32_imm8 => (true, true),
            And_rm64_imm8 | And_rm64_imm32 => (false, it.immediate(1) as i64 >= 0),
            Mov_r64_rm64 if base == Register::RSP => {
                let constants = [UP_SLOT_FS, UP_SLOT_LOW].map(u64::from);
                (constants.contains(&displacement), false)
            }
            Mov_r64_rm64 => (self.is_masked(from), self.is_small(from)),
            Mov_rm64_r64 => (false, self.is_small(from)),
            And_r64_rm64 => (self.is_masked(from), false),
            Mov_r64_imm64 => (it.immediate64() >> UP_ADDRESS_BITS == 0, false),
            Lea_r64_m => {
                let steps = it.memory_index() == Register::None && is_step(displacement);
                (steps && self.is_masked(base), false)
            }
            Add_rm64_imm8 | Add_rm64_imm32 => {
                let steps = is_step(it.immediate(1));
                (steps && self.is_masked(it.op0_register()), false)
            }
            _ => (false, false),
        }
    }
}
