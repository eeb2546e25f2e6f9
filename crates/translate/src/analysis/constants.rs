//! Which of the user's registers hold a known number, along a stretch of code that nothing joins.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::registers::{bit, is_high_byte};
use crate::step::{Kind, Step};

#[derive(Clone, Copy, Default)]
pub(crate) struct Constants {
    /// The registers of which anything is known.
    known: u16,
    /// By register, a number and how many of its low bytes hold.
    values: [(u64, u8); 16],
}

/// The low `size` bytes of `value`.
pub(crate) fn truncated(value: u64, size: usize) -> u64 {
    value & (u64::MAX >> (64 - 8 * size))
}

fn is_tracked(register: Register) -> bool {
    register.is_gpr() && !is_high_byte(register) && register.full_register() != Register::RSP
}

impl Constants {
    pub fn of(&self, register: Register) -> Option<u64> {
        (is_tracked(register) && self.known & bit(register) != 0).then_some(())?;
        let (value, size) = self.values[register.full_register().number()];
        (usize::from(size) >= register.size()).then(|| truncated(value, register.size()))
    }

    /// The second operand, of an instruction whose first is a register.
    pub fn source(&self, instruction: &Instruction) -> Option<u64> {
        match instruction.op1_kind() {
            OpKind::Register => self.of(instruction.op1_register()),
            _ => Some(truncated(
                instruction.try_immediate(1).ok()?,
                instruction.op0_register().size(),
            )),
        }
    }

    /// Says nothing of the bytes above `register`.
    pub fn learn(&mut self, register: Register, value: u64) {
        if is_tracked(register) && self.of(register).is_none() {
            self.known |= bit(register);
            self.values[register.full_register().number()] = (value, register.size() as u8);
        }
    }

    pub fn apply(&mut self, step: &Step) {
        let (instruction, to) = (&step.instruction, step.instruction.op0_register());
        match step.kind {
            Kind::Pop => self.known &= !bit(to),
            Kind::Leave => self.known &= !bit(Register::RBP),
            _ if step.written == 0 || is_comparison(instruction) => {}
            _ => {
                let result = self.result(instruction);
                self.known &= !step.written;
                // Writing the low half of a register clears its high half.
                result.inspect(|&value| self.learn(to.full_register(), value));
            }
        }
    }

    fn result(&self, instruction: &Instruction) -> Option<u64> {
        let to = instruction.op0_register();
        match instruction.mnemonic() {
            _ if !to.is_gpr32() && !to.is_gpr64() => None,
            Mnemonic::Mov | Mnemonic::Movzx => self.source(instruction),
            Mnemonic::Xor => (instruction.op1_register() == to).then_some(0),
            _ => None,
        }
    }
}

pub(crate) fn is_comparison(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
}
