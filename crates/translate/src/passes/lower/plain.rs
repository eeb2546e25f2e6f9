//! Lowers the instructions that run as they are, once their registers and address are replaced.

use iced_x86::{Code, Instruction, MemoryOperand, Mnemonic, OpKind, Register};

use super::stack;
use super::writer::Writer;
use crate::ir::{Address, Machine, Op, Operand, Source, set_memory};
use crate::registers::{bit, is_high_byte, operands, resized, slot};
use crate::step::{has_bit_offset, has_memory, with_modrm};

pub(super) fn lower(writer: &mut Writer<'_>, number: u32) -> Option<()> {
    let step = &writer.input.node(number).step;
    let instruction = &step.instruction;
    let (to, from) = (instruction.op0_register(), instruction.op1_register());
    let mut machine = writer.original(number);
    match instruction.code() {
        Code::Add_rm64_imm8 | Code::Add_rm64_imm32 | Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32
            if to == Register::RSP && instruction.immediate(1) as i64 > i32::MIN.into() =>
        {
            return stack::adjust(writer, instruction);
        }
        Code::Mov_rm64_r64 | Code::Mov_r64_rm64 if !step.accesses => {
            copy(writer, to, from);
            return Some(());
        }
        Code::Lea_r64_m if instruction.is_ip_rel_memory_operand() => {
            machine = Machine::constant(to, writer.relative(instruction.ip_rel_memory_address()));
        }
        code => {
            if let Some((code, writes)) = with_modrm(code) {
                machine.instruction.set_code(code);
                machine.source = Source::Assembled;
                machine.written = if writes { machine.written } else { 0 };
            }
        }
    }
    if step.named & bit(Register::RSP) != 0 {
        writer.set_sp_delta(0);
    }
    if step.accesses && has_bit_offset(instruction) {
        return bit_test(writer, machine);
    }
    if step.accesses {
        writer.access(instruction)?;
    } else if has_memory(&machine.instruction) {
        let address = writer.address(instruction)?;
        let operand = address.operand(writer.own, &mut |load| writer.put(load));
        set_memory(&mut machine.instruction, operand);
        machine.source = Source::Assembled;
    }
    // A high byte cannot be encoded beside a register that an address may be given.
    let has_high_byte = || [to, from].into_iter().any(is_high_byte);
    if step.named & (writer.own.set | bit(Register::RSP)) != 0 || (step.accesses && has_high_byte())
    {
        return with_stand_ins(writer, machine);
    }
    writer.put(machine);
    Some(())
}

/// A move between whole registers, in the form that passes a mask on.
fn copy(writer: &mut Writer<'_>, to: Register, from: Register) {
    let own = writer.own;
    if let Some(offset) = own.spill_slot(to) {
        let source = writer.read(from, own.value);
        return writer.put(Machine::store(slot(offset), source));
    }
    let real = if to == Register::RSP { own.stack } else { to };
    let source = writer.read(from, real);
    if source != real {
        writer.put(Machine::load(real, source));
    }
    if to == Register::RSP {
        writer.sp_delta = 0;
    }
}

/// The verifier wants a small bit offset. So all but its low byte moves into the address, by whole
/// words, and the instruction reaches the same word as before. Nothing here changes the flags.
fn bit_test(writer: &mut Writer<'_>, mut machine: Machine) -> Option<()> {
    let (own, offset) = (writer.own, machine.instruction.op1_register());
    let read_offset = |writer: &mut Writer<'_>| writer.read(offset.full_register(), own.value);
    let address = writer.address(&machine.instruction)?;
    let operand = address.operand(own, &mut |load| writer.put(load));
    address.complete(operand, own, &mut |sum| writer.put(sum));

    let source = resized(read_offset(writer), offset);
    let widen = if offset.is_gpr32() {
        Code::Movsxd_r64_rm32
    } else {
        Code::Mov_r64_rm64
    };
    writer.put(Machine::writing(widen, [own.value.into(), source.into()]));
    // The 3 takes the low byte's place, is the count of the shift, and is shifted out by it.
    let (low_byte, three) = (
        resized(own.value, Register::AL),
        Operand::Immediate(OpKind::Immediate8, 3),
    );
    writer.put(Machine::writing(
        Code::Mov_rm8_imm8,
        [low_byte.into(), three],
    ));
    writer.put(Machine::writing(
        Code::VEX_Sarx_r64_rm64_r64,
        [own.value.into(); 3],
    ));
    writer.put(Machine::lea(
        own.address,
        MemoryOperand::with_base_index(own.address, own.value),
    ));

    writer.guard(Op::Address(Address::at(own.address)));
    let source = resized(read_offset(writer), Register::AL);
    let rest = own.value.full_register32();
    writer.put(Machine::writing(
        Code::Movzx_r32_rm8,
        [rest.into(), source.into()],
    ));
    machine
        .instruction
        .set_op1_register(resized(own.value, offset));
    machine.source = Source::Assembled;
    writer.put(machine);
    Some(())
}

/// Whether the instruction sets all of the register `user`, and does not read it.
fn only_writes(instruction: &Instruction, user: Register) -> bool {
    use Mnemonic::*;
    let (to, from) = (instruction.op0_register(), instruction.op1_register());
    let is_whole = instruction.op0_kind() == OpKind::Register && to.size() >= 4;
    is_whole
        && match instruction.mnemonic() {
            Mov | Movzx | Movsx | Movsxd | Lea => from.full_register() != user,
            Xor => from == to,
            _ => false,
        }
}

/// Runs the instruction with the trace's registers in place of those that it cannot name.
fn with_stand_ins(writer: &mut Writer<'_>, mut machine: Machine) -> Option<()> {
    let (own, original, written) = (writer.own, machine.instruction, machine.written);
    // A `lea` reads its address before it writes, so it may reuse a register of that.
    let is_lea = original.mnemonic() == Mnemonic::Lea;
    let in_address = |spare: &Register| {
        let used = [original.memory_base(), original.memory_index()].contains(spare);
        is_lea && used && original.op0_register().size() < 4
    };
    let spares = [own.value, own.address];
    let spares = spares[..2 - usize::from(machine.awaits_address)]
        .iter()
        .copied();
    let mut spares = spares.filter(|spare| !in_address(spare));
    machine.written &= !(own.set | bit(Register::RSP));
    if machine.object().is_none() {
        machine.source = Source::Assembled;
    }

    // Each of the user's registers, or high bytes, with the one that stands in for it.
    let mut stand_ins = [None::<(Register, Register)>; 2];
    for (operand, register) in operands(&original) {
        let full = register.full_register();
        let user = if is_high_byte(register) {
            register
        } else {
            full
        };
        let earlier = stand_ins.iter().flatten().find(|pair| pair.0 == user);
        let real = match earlier {
            Some(&(_, real)) => real,
            None if full == Register::RSP => own.stack,
            None if is_high_byte(user) || own.set & bit(full) != 0 => {
                let real = spares.next()?;
                if is_high_byte(user) {
                    writer.put(Machine::rotate_right(real, full, 8));
                } else if !only_writes(&original, user) {
                    writer.read(user, real);
                }
                *stand_ins.iter_mut().find(|free| free.is_none())? = Some((user, real));
                real
            }
            None => continue,
        };
        machine
            .instruction
            .set_op_register(operand, resized(real, register));
        machine.written |= if written & bit(full) != 0 {
            bit(real)
        } else {
            0
        };
    }
    writer.put(machine);

    for (user, real) in stand_ins.into_iter().flatten() {
        // In `xchg %ah, %al` both are written, and in `mov %ah, %al` putting %ah back is harmless.
        if written & bit(user) != 0 {
            write_back(writer, user, real);
        }
    }
    Some(())
}

fn write_back(writer: &mut Writer<'_>, user: Register, real: Register) {
    if let Some(offset) = writer.own.spill_slot(user) {
        return writer.put(Machine::store(slot(offset), real));
    }
    let full = user.full_register();
    let low_bytes = [full, real].map(|register| resized(register, user).into());
    writer.put(Machine::rotate_right(full, full, 8));
    writer.put(Machine::writing(Code::Mov_r8_rm8, low_bytes));
    writer.put(Machine::rotate_right(full, full, 56));
}
