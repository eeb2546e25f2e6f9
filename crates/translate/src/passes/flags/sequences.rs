//! The instructions for a check and for a match: short ones that change the flags, where those have
//! a recipe, and longer ones that leave them alone. A comparison of code gives them a recipe first.

use iced_x86::{Code, MemoryOperand, OpKind, Register};
use underpass_abi::sys::{UP_EXIT_FAULT, UP_EXIT_UNKNOWN_TARGET, UP_EXIT_UNSUPPORTED, UP_SLOT_LOW};

use super::writer::Writer;
use crate::ir::{ALWAYS, Confirm, Expect, Machine, Match, Op, Operand, Target, probe};
use crate::recipe::Recipe;
use crate::registers::{at, bit, input_slot, slot};
use crate::relocation::Absolute;

pub(super) fn check(writer: &mut Writer<'_>, register: Register) {
    let low = slot(UP_SLOT_LOW).into();
    let Some(recipe) = writer.recipe() else {
        probe(register, writer.own)
            .into_iter()
            .for_each(|it| writer.put(it));
        let operands = [register.into(), register.into(), low];
        return writer.put(Machine::reading(Code::VEX_Pext_r64_r64_rm64, operands));
    };
    let makes_the_same = recipe.tests(register);
    let operands = match writer.own.limit {
        Register::None => [register.into(), low],
        limit => [register.into(), limit.into()],
    };
    writer.put(Machine::reading(Code::Cmp_r64_rm64, operands));
    writer.flags.stale = true;
    writer.guard(Op::Exit(Code::Ja_rel32_64, UP_EXIT_FAULT, None));
    writer.put(Machine::reading(Code::And_r64_rm64, operands));
    writer.flags.stale = !makes_the_same;
}

fn save_flags(writer: &mut Writer<'_>) {
    let (rax, value) = (Register::RAX, writer.own.value);
    writer.put(Machine::load(value, rax));
    writer.put(Machine::reading(Code::Lahf, []));
    writer.put(Machine::reading(Code::Seto_rm8, [Register::AL.into()]));
    writer.put(Machine::store(input_slot(), rax));
    writer.put(Machine::load(rax, value));
    writer.set_recipe(Some(Recipe::Saved));
}

pub(super) fn expect(writer: &mut Writer<'_>, it: &Expect) {
    let value = writer.own.value;
    if it.size == 8 {
        writer.release(bit(value), true);
    }
    if writer.recipe().is_none() {
        save_flags(writer);
    }
    let immediate = |kind| Operand::Immediate(kind, it.bytes as i64);
    let (code, expected) = match it.size {
        1 => (Code::Cmp_rm8_imm8, immediate(OpKind::Immediate8)),
        2 => (Code::Cmp_rm16_imm16, immediate(OpKind::Immediate16)),
        4 => (Code::Cmp_rm32_imm32, immediate(OpKind::Immediate32)),
        _ => {
            writer.put(Machine::constant(value, Absolute::fixed(it.bytes)));
            (Code::Cmp_rm64_r64, value.into())
        }
    };
    let memory = it.memory.expect("`guards` has chosen the operand");
    writer.put(Machine::reading(code, [memory.into(), expected]));
    writer.flags.stale = true;
    writer.guard(Op::Exit(Code::Jne_rel32_64, UP_EXIT_UNSUPPORTED, None));
    writer.flags.stale = writer.flags.recipe != Some(writer.equal);
}

pub(super) fn confirm(writer: &mut Writer<'_>, it: &Confirm) {
    if writer.recipe().is_none() {
        save_flags(writer);
    }
    let operands = [it.memory.into(), it.register.into()];
    writer.put(Machine::reading(Code::Cmp_rm64_r64, operands));
    writer.flags.stale = true;
    writer.guard(Op::Exit(Code::Jne_rel32_64, UP_EXIT_FAULT, None));
    writer.flags.stale = writer.flags.recipe != Some(writer.equal);
}

/// `miss` is called straight after the jump that any other target takes.
pub(super) fn compare(writer: &mut Writer<'_>, it: &Match, miss: impl FnOnce(&Writer<'_>)) {
    let own = writer.own;
    let target: Operand = match it.target {
        Target::Memory(memory) => memory.into(),
        Target::Register(register) => register.into(),
        Target::Pending | Target::Top => unreachable!("`guards` leaves no target pending"),
    };
    let leave = |writer: &mut Writer<'_>, condition| {
        match it.otherwise {
            Some(label) => writer.body.ops.push(Op::Jump(condition, label)),
            None => writer.guard(Op::Exit(condition, UP_EXIT_UNKNOWN_TARGET, Some(it.target))),
        }
        miss(writer);
    };
    let immediate = it.expected.as_immediate();
    if immediate.is_none() && !it.is_loaded {
        writer.release(bit(own.value), true);
    }
    if writer.recipe().is_none() {
        subtract(writer, it, target);
        let hit = writer.body.new_label();
        writer.body.ops.push(Op::Jump(Code::Jrcxz_rel8_64, hit));
        writer.put(Machine::load(Register::RCX, own.value));
        leave(writer, ALWAYS);
        writer.body.ops.push(Op::Label(hit));
        writer.described = None;
        return writer.put(Machine::load(Register::RCX, own.value));
    }

    let (code, expected) = match immediate {
        Some(low) => (
            Code::Cmp_rm64_imm32,
            Operand::Immediate(OpKind::Immediate32to64, low.into()),
        ),
        None if it.is_loaded => (Code::Cmp_rm64_r64, own.address.into()),
        None => {
            writer.put(Machine::constant(own.value, it.expected));
            (Code::Cmp_rm64_r64, own.value.into())
        }
    };
    writer.put(Machine::reading(code, [target, expected]));
    writer.flags.stale = true;
    leave(writer, Code::Jne_rel32_64);
    // A comparison that succeeds makes these very flags.
    writer.flags.stale = writer.flags.recipe != Some(writer.equal);
}

/// Sets %rcx to zero only if the target is as expected, for `jrcxz`, the one branch that needs no
/// flags. The user's %rcx goes to `Borrowed::value`.
fn subtract(writer: &mut Writer<'_>, it: &Match, target: Operand) {
    let (own, rcx) = (writer.own, Register::RCX);
    let not_rcx = Machine::writing(Code::Not_rm64, [rcx.into()]);
    let plus_one = |other| MemoryOperand::with_base_index_scale_displ_size(rcx, other, 1, 1, 1);
    writer.put(Machine::load(own.value, rcx));
    let difference = match (
        target,
        it.expected.as_immediate().and_then(i32::checked_neg),
    ) {
        (Operand::Register(target), Some(negated)) => at(target, negated.into()),
        (Operand::Register(target), None) => {
            writer.put(Machine::constant(rcx, it.expected));
            writer.put(not_rcx);
            plus_one(target)
        }
        (_, Some(negated)) => {
            writer.put(Machine::load(rcx, target));
            at(rcx, negated.into())
        }
        (_, None) => {
            debug_assert!(it.is_loaded || it.kept.is_some());
            writer.put(Machine::load(rcx, target));
            if !it.is_loaded {
                writer.put(Machine::constant(own.address, it.expected));
            }
            writer.put(not_rcx);
            plus_one(own.address)
        }
    };
    writer.put(Machine::lea(rcx, difference));
    if let Some(kept) = it.kept {
        writer.put(Machine::constant(own.address, kept));
    }
}
