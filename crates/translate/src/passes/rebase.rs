//! Reaches a library's data from the address of its function, which a match has just loaded.
//!
//! A call into a library leaves the return address in `Borrowed::address`, and the function's in
//! `Borrowed::value`. Loading the address of a variable would push the first out, so that the return
//! has to load it again. This pass saves both loads.

use iced_x86::{Code, MemoryOperand, Register};
use underpass_abi::sys::{UP_ADDRESS_BITS, UP_MIN_DISPLACEMENT};

use crate::ir::{Body, Input, Machine, Op, Source, Target, set_memory};
use crate::registers::{Borrowed, bit, named};
use crate::relocation::Absolute;
use crate::trace::Masks;

/// The user address that `machine` loads into `register`, if it does.
fn loaded(machine: &Machine, register: Register) -> Option<Absolute> {
    let it = &machine.instruction;
    (it.code() == Code::Mov_r64_imm64 && it.op0_register() == register)
        .then(|| Absolute {
            address: it.immediate64(),
            object: machine.object(),
        })
        .filter(|it| it.address >> UP_ADDRESS_BITS == 0)
}

/// The operand of `machine`, if its base were `distance` lower and in `base`.
fn moved(machine: &Machine, base: Register, distance: i64) -> Option<MemoryOperand> {
    let displacement = machine.memory().displacement + distance;
    let fits = (UP_MIN_DISPLACEMENT.into()..=i32::MAX.into()).contains(&displacement);
    fits.then(|| MemoryOperand {
        base,
        displacement,
        ..machine.memory()
    })
}

/// How many of `ops` come before the next load of an address, if `value` can be their base instead.
fn span(ops: &[Op], distance: i64, own: Borrowed) -> Option<usize> {
    let mut has_value = true;
    for (position, op) in ops.iter().enumerate() {
        match op {
            Op::Machine(machine) if loaded(machine, own.address).is_some() => {
                return Some(position);
            }
            Op::Machine(machine) => {
                let it = &machine.instruction;
                if named(it) & bit(own.address) != 0 || it.memory_index() == own.address {
                    return None;
                }
                if it.memory_base() == own.address {
                    moved(machine, own.value, distance).filter(|_| has_value)?;
                }
                has_value &= !machine.may_write(own.value);
            }
            Op::Exit(_, _, Some(Target::Register(register))) if *register == own.address => {
                return None;
            }
            Op::Exit(_, _, Some(Target::Memory(memory)))
                if [memory.base, memory.index].contains(&own.address) =>
            {
                return None;
            }
            Op::Exit(..) | Op::Origin(_) | Op::Snapshot(_) if op.falls_through() => {}
            _ => return None,
        }
    }
    None
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks == Masks::Naive {
        return;
    }
    let own = input.own;
    // What the two registers hold.
    let (mut address, mut value) = (None, None::<Absolute>);
    // Up to this position, `value` stands in for an address that is this much higher.
    let (mut end, mut distance) = (0, 0);
    let mut starts_bundle = false;
    body.rewrite(|ops, body| {
        for position in 0..ops.len() {
            let (op, later) = ops[position..].split_at_mut(1);
            let Op::Machine(machine) = &mut op[0] else {
                if matches!(op[0], Op::Label(_) | Op::Head(..) | Op::Spend(..)) {
                    (address, value) = (None, None);
                }
                body.ops.extend_from_slice(op);
                continue;
            };
            machine.bundled &= !std::mem::take(&mut starts_bundle);
            let wanted = loaded(machine, own.address);
            if let Some((wanted, held)) = wanted.zip(value)
                && address != Some(wanted)
                && wanted.object == held.object
                && let apart = wanted.address as i64 - held.address as i64
                && let Some(length) = span(later, apart, own)
            {
                (end, distance, starts_bundle) = (position + 1 + length, apart, true);
                continue;
            }
            if wanted.is_some() && wanted == address {
                starts_bundle = true;
                continue;
            }
            if position < end && machine.instruction.memory_base() == own.address {
                let operand = moved(machine, own.value, distance).expect("`span` has tried it");
                set_memory(&mut machine.instruction, operand);
                machine.source = Source::Assembled;
            }
            if machine.may_write(own.address) {
                address = wanted;
            }
            if machine.may_write(own.value) {
                value = loaded(machine, own.value);
            }
            body.ops.extend_from_slice(op);
        }
    });
}
