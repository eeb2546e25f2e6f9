//! The sequences that the verifier demands: masks, and the spending of budget.

use iced_x86::{Code, Instruction, Register};
use underpass_abi::sys::*;

use crate::Masks;
use crate::assembler::{Assembler, Chore, ColdExit, at, bit, general, slot};

/// Registers that tend to outlive a copy of them that is passed to a function.
const CALLEE_SAVED: [Register; 6] = {
    use Register::*;
    [RBX, RBP, R12, R13, R14, R15]
};

impl Assembler {
    /// The instructions in a spend.
    pub const SPEND_LENGTH: u32 = 5;

    pub fn is_masked(&self, register: Register) -> bool {
        register.is_gpr64() && self.state.bounds.masked & bit(register) != 0
    }

    pub fn is_small(&self, register: Register) -> bool {
        register.is_gpr64() && self.state.bounds.small & bit(register) != 0
    }

    /// Faults unless `register` is below 2^47. Uses `Borrowed::value`, which must be released.
    fn probe(&mut self, register: Register) {
        if self.masks == Masks::None {
            return;
        }
        let high = self.own.value;
        let bits = slot(UP_SLOT_HIGH);
        self.put_as_is(Instruction::with3(
            Code::VEX_Pext_r64_r64_rm64,
            high,
            register,
            bits,
        ));
        let probe = at(high, UP_PROBE_DISPLACEMENT.into());
        self.put_as_is(Instruction::with2(
            Code::Movzx_r32_rm8,
            high.full_register32(),
            probe,
        ));
    }

    /// Makes `register` fit to be a base. The trace ends first if the mask would change the value,
    /// so the mask only matters to speculation, and can be applied in place. Uses `Borrowed::value`.
    pub fn mask(&mut self, register: Register) {
        if self.is_masked(register) {
            return;
        }
        if self.masks == Masks::None {
            self.state.bounds.masked |= bit(register);
            return;
        }
        let value = self.state.values.of(register);
        let low = slot(UP_SLOT_LOW);
        if let Some(recipe) = self.state.flags.recipe {
            let with_limit = |asm: &Self, code| match asm.own.limit {
                Register::None => Instruction::with2(code, register, low),
                limit => Instruction::with2(code, register, limit),
            };
            self.put_over_flags(with_limit(self, Code::Cmp_r64_rm64));
            self.exit_later(Code::Ja_rel32_64, UP_EXIT_FAULT, None);
            self.put_over_flags(with_limit(self, Code::And_r64_rm64));
            self.state.flags.stale = !recipe.tests(register);
        } else {
            self.point(UP_EXIT_FAULT);
            self.probe(register);
            self.put_as_is(Instruction::with3(
                Code::VEX_Pext_r64_r64_rm64,
                register,
                register,
                low,
            ));
        }
        self.state.values.set(register, value);

        for twin in CALLEE_SAVED {
            if self.state.values.of(twin) == value && !self.is_masked(twin) {
                self.put_as_is(Instruction::with2(Code::Mov_r64_rm64, twin, register));
            }
        }
    }

    /// Brings back the user's state after the jump to a cold exit.
    pub fn tidy_up(&mut self, exit: &ColdExit) {
        let spare = self.own.value;
        if let Some(recipe) = exit.recipe {
            self.make_flags(recipe);
        }
        match exit.chore {
            Some(Chore::Report(target)) => self.store(slot(UP_SLOT_TARGET), target),
            Some(Chore::ReportWithRcx(target)) => {
                self.store(slot(UP_SLOT_TARGET), target);
                self.copy(Register::RCX, spare);
            }
            Some(Chore::ReportFrom(memory)) => {
                self.load(spare, memory);
                self.store(slot(UP_SLOT_TARGET), spare);
            }
            None => {}
        }
    }

    /// Charges `amount`, and `count` more unless that is `Register::None`. Uses
    /// `Borrowed::value`, which must be released.
    pub fn spend(&mut self, amount: u32, count: Register) {
        let budget = self.own.value;
        self.point(UP_EXIT_BUDGET);
        self.load(budget, slot(UP_SLOT_BUDGET));
        let mut sum = at(budget, amount.into());
        sum.index = count;
        self.lea(budget, sum);
        self.store(slot(UP_SLOT_BUDGET), budget);
        self.probe(budget);
        self.state.depth = self.state.depth.saturating_sub(amount);
    }

    /// Forgets all that a loop might change, which leaves only the masks of `kept`.
    pub fn open_loop(&mut self, kept: u16) {
        self.settle_flags();
        self.forget_values();
        self.put(Instruction::with1(
            Code::Nop_rm32,
            at(Register::RAX, kept.into()),
        ));
    }

    pub fn mask_all(&mut self, registers: u16) {
        for register in (0..16).map(general) {
            if registers & bit(register) != 0 {
                self.mask(register);
            }
        }
    }
}
