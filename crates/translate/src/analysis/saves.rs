//! What a function has pushed for its caller, and so is likely to pop again. This only guides.

use iced_x86::{Code, Register};
use rustc_hash::FxHashMap;

use super::values::{Value, Values};
use crate::ir::Machine;
use crate::registers::{Borrowed, bit};
use crate::step::Kind;

/// The registers that a function keeps for its caller: %rbx, %rbp and %r12 to %r15.
const CALLEE_SAVED: u16 = 0xf028;

/// By the address on the stack, the register that was pushed there and its value.
#[derive(Default)]
pub(crate) struct Saves(FxHashMap<Value, (Register, Value)>);

impl Saves {
    /// Takes note of `machine`, which belongs to an original of this kind. If it pops a register
    /// from where that was pushed, returns the register and the value that it had.
    pub fn note(
        &mut self,
        kind: Kind,
        machine: &Machine,
        values: &Values,
        own: Borrowed,
    ) -> Option<(Register, Value)> {
        let it = &machine.instruction;
        if !matches!(kind, Kind::Push | Kind::Pop) || it.memory_base() != own.stack {
            return None;
        }
        let address = (values.of(own.stack)).plus(it.memory_displacement64() as i64);
        let saved = self.0.remove(&address);
        let register = it.op1_register();
        if it.code() == Code::Mov_rm64_r64 && bit(register) & CALLEE_SAVED & !own.set != 0 {
            self.0.insert(address, (register, values.of(register)));
        }
        let is_pop = kind == Kind::Pop && it.code() == Code::Mov_r64_rm64;
        saved.filter(|saved| is_pop && saved.0 == it.op0_register())
    }
}
