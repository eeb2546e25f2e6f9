//! Gives the user's flags back after a guard, as late as can be: most are never looked at.

use iced_x86::{Code, Instruction, MemoryOperand};
use underpass_abi::sys::UP_SLOT_SP;

use crate::Masks;
use crate::assembler::{Assembler, at, general, slot};
use crate::flags::{Flags, Recipe};

/// Where a recipe's input is saved. The stack pointer needs its slot only to come and go.
pub(crate) fn input_slot() -> MemoryOperand {
    slot(UP_SLOT_SP)
}

impl Assembler {
    /// Uses `Borrowed::value`, if the recipe has an input.
    pub fn make_flags(&mut self, recipe: Recipe) {
        match recipe {
            Recipe::Equal => {
                let any = self.own.stack.full_register32();
                self.put_as_is(Instruction::with2(Code::Cmp_r32_rm32, any, any));
            }
            Recipe::Repeat(instruction) => self.put_as_is(Ok(instruction)),
            Recipe::Redo { operation, input } => {
                let copy = self.own.value;
                if input.holder.is_none() {
                    self.put_as_is(Instruction::with2(Code::Mov_r64_rm64, copy, input_slot()));
                }
                let holder = input.holder.unwrap_or(copy);
                if holder != copy || input.displacement != 0 {
                    let source = at(holder, input.displacement.into());
                    self.put_as_is(Instruction::with2(Code::Lea_r64_m, copy, source));
                }
                if let Some(code) = input.inverse {
                    let mut inverse = operation;
                    inverse.set_code(code);
                    self.put_as_is(Ok(inverse));
                }
                self.put_as_is(Ok(operation));
            }
        }
    }

    /// Makes the CPU's flags the user's, unless those will go unseen.
    pub fn settle_flags(&mut self) {
        if let Some(recipe) = self.state.flags.pending() {
            self.make_flags(recipe);
            self.state.flags.stale = false;
        }
    }

    pub fn forget_recipe(&mut self) {
        self.settle_flags();
        self.state.flags.recipe = None;
    }

    /// The user's flags are now those of `recipe`, though no instruction has made them.
    pub fn defer_flags(&mut self, recipe: Recipe) {
        self.state.flags = Flags {
            recipe: Some(recipe),
            zero_is_equal: false,
            stale: true,
        };
        if self.masks == Masks::Naive {
            self.forget_recipe();
        }
    }

    /// Makes the flags independent of the registers in `written`. That uses `Borrowed::value` only
    /// if one of them is the user's.
    pub fn release(&mut self, written: u16) {
        let Some(recipe) = self.state.flags.recipe else {
            return;
        };
        let lost = recipe.needs(self.own) & written;
        if lost == 0 {
            return;
        }
        let masked = self.state.bounds.masked;
        let useful = self.state.flags.stale
            || self.prospect.before.has_guard(masked)
            || self.prospect.after.has_guard(masked);
        let register = general(lost.trailing_zeros());
        match recipe.without(register, self.own) {
            Some(saved) if useful && lost.is_power_of_two() => {
                self.put_as_is(Instruction::with2(
                    Code::Mov_rm64_r64,
                    input_slot(),
                    register,
                ));
                self.state.flags.recipe = Some(saved);
            }
            _ => self.forget_recipe(),
        }
    }

    /// The same for an original instruction that cannot fault.
    pub fn give_up(&mut self, written: u16) {
        self.release_last(written);
        self.state.flags.clobber(written, self.own);
    }

    /// The same before the last write of an original instruction, after which nothing faults.
    pub fn release_last(&mut self, written: u16) {
        if !self.prospect.after.unseen {
            self.release(written);
        }
    }
}
