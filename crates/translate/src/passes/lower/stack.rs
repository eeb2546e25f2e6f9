//! Lowers the instructions that move the stack pointer. Most change only its known distance.

use iced_x86::{Code, Instruction, MemoryOperand, Mnemonic, OpKind, Register};

use super::writer::Writer;
use crate::ir::{Machine, Op, Operand};
use crate::profile::Node;
use crate::recipe::{Input, Recipe};
use crate::registers::{at, slot};
use crate::relocation::Absolute;
use crate::step::Kind;

const MAX_SP_DELTA: i64 = 0x4_0000;

/// The guarded address `offset` bytes from the user's stack pointer.
pub(super) fn top(writer: &mut Writer<'_>, offset: i64) -> MemoryOperand {
    writer.guard(Op::Check(writer.own.stack));
    at(writer.own.stack, i64::from(writer.sp_delta) + offset)
}

fn move_pointer(writer: &mut Writer<'_>, distance: i64) {
    let delta = i64::from(writer.sp_delta) + distance;
    if delta.abs() < MAX_SP_DELTA {
        writer.sp_delta = delta as i32;
    } else {
        writer.set_sp_delta(0);
        writer.put(Machine::lea(
            writer.own.stack,
            at(writer.own.stack, distance),
        ));
    }
}

/// An `add` or a `sub` of a constant. Its flags are seldom looked at, so they are left as a recipe.
pub(super) fn adjust(writer: &mut Writer<'_>, instruction: &Instruction) -> Option<()> {
    let input = Input::at(writer.own.stack, writer.sp_delta);
    let recipe = Recipe::redo(*instruction, Register::RSP, input, writer.own)?;
    let defer = writer.body.defer(recipe);
    writer.mark(defer);
    let amount = instruction.immediate(1) as i64;
    let adds = instruction.mnemonic() == Mnemonic::Add;
    move_pointer(writer, if adds { amount } else { -amount });
    Some(())
}

fn push_constant(writer: &mut Writer<'_>, value: Absolute) {
    let (top, spare) = (top(writer, -8), writer.own.address);
    if let Some(small) = value.as_immediate() {
        let small = Operand::Immediate(OpKind::Immediate32to64, small.into());
        writer.put(Machine::writing(Code::Mov_rm64_imm32, [top.into(), small]));
    } else {
        writer.put(Machine::constant(spare, value));
        writer.put(Machine::store(top, spare));
    }
    move_pointer(writer, -8);
}

/// What a call or a return does to the stack.
pub(super) fn transfer(writer: &mut Writer<'_>, node: &Node) {
    match node.step.kind {
        Kind::Call | Kind::IndirectCall => push_constant(writer, writer.relative(node.next().ip)),
        Kind::Return => move_pointer(writer, 8 + i64::from(node.step.dropped_bytes())),
        _ => {}
    }
}

pub(super) fn push(writer: &mut Writer<'_>, instruction: &Instruction) -> Option<()> {
    let (kind, spare) = (instruction.op0_kind(), writer.own.value);
    if !matches!(kind, OpKind::Register | OpKind::Memory) {
        push_constant(writer, Absolute::fixed(instruction.immediate(0)));
        return Some(());
    }
    let top = top(writer, -8);
    let source = if kind == OpKind::Memory {
        writer.access(instruction)?;
        writer.load_accessed(spare);
        spare
    } else {
        writer.read(instruction.op0_register(), spare)
    };
    writer.put(Machine::store(top, source));
    move_pointer(writer, -8);
    Some(())
}

pub(super) fn pop(writer: &mut Writer<'_>, to: Register) {
    let (top, spare) = (top(writer, 0), writer.own.value);
    if let Some(offset) = writer.own.spill_slot(to) {
        writer.put(Machine::load(spare, top));
        writer.put(Machine::store(slot(offset), spare));
    } else {
        writer.put(Machine::load(to, top));
    }
    move_pointer(writer, 8);
}

pub(super) fn leave(writer: &mut Writer<'_>) {
    let own = writer.own;
    writer.guard(Op::Check(Register::RBP));
    writer.put(Machine::load(own.value, at(Register::RBP, 0)));
    writer.put(Machine::load(own.stack, Register::RBP));
    writer.put(Machine::load(Register::RBP, own.value));
    writer.sp_delta = 8;
}
