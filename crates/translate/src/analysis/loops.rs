//! Which masks are worth keeping from one round of a loop to the next.
//!
//! This only guides: a jump back to a loop's head masks whatever the round has lost.

use iced_x86::Code;
use rustc_hash::FxHashMap;

use super::bounds::is_step;
use crate::ir::{Address, Charge, Holder, Label, Machine, Op};
use crate::registers::bit;

/// With a larger displacement, the base may be a negative index into a table at that address.
pub(crate) const MAX_FIELD_OFFSET: u64 = 0x1_0000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Loop {
    /// The registers that a round may change by more than a step upwards.
    pub scrambled: u16,
    /// Those that every round uses as a base, before it branches.
    pub first_bases: u16,
}

/// Whether the base of such an address is a pointer itself, so that masking it is safe to try.
pub(crate) fn is_field(address: &Address) -> bool {
    let near = (address.displacement.address as i64).unsigned_abs() < MAX_FIELD_OFFSET;
    near && address.base != Holder::NONE && !address.in_fs
}

fn scrambles(machine: &Machine) -> u16 {
    match machine.instruction.code() {
        Code::Add_rm64_imm8 | Code::Add_rm64_imm32 if is_step(machine.instruction.immediate(1)) => {
            0
        }
        _ => machine.written,
    }
}

fn first_bases(round: &[Op]) -> u16 {
    let straight = round.iter().take_while(|op| {
        !matches!(
            op,
            Op::Jump(..) | Op::Exit(..) | Op::Match(_) | Op::Head(..)
        )
    });
    straight.fold(0, |bases, op| match op {
        Op::Address(address) if is_field(address) && address.index == Holder::NONE => {
            match address.base {
                Holder::Register(base) => bases | bit(base),
                Holder::Slot(_) => bases,
            }
        }
        _ => bases,
    })
}

/// The loops by their heads. A round lies between its head and its jump back.
pub(crate) fn loops(ops: &[Op]) -> FxHashMap<Label, Loop> {
    let mut loops = FxHashMap::<Label, Loop>::default();
    let mut starts = FxHashMap::default();
    // For each register, the latest position that scrambles it.
    let mut latest = [0; 16];
    let is_round = |op: &Op| matches!(op, Op::Spend(Charge::Round(_), _));
    let end = ops.iter().rposition(is_round).map_or(0, |last| last + 1);
    let from_first_head =
        (ops[..end].iter().enumerate()).skip_while(|(_, op)| !matches!(op, Op::Head(..)));
    for (position, op) in from_first_head {
        match op {
            Op::Head(head, _) => {
                starts.insert(*head, position);
                loops.entry(*head).or_default().first_bases = first_bases(&ops[position + 1..]);
            }
            Op::Machine(machine) => {
                let mut rest = scrambles(machine);
                while rest != 0 {
                    latest[rest.trailing_zeros() as usize] = position;
                    rest &= rest - 1;
                }
            }
            Op::Spend(Charge::Round(head), _) => {
                let (start, body) = (starts[head], loops.entry(*head).or_default());
                for (register, &latest) in latest.iter().enumerate() {
                    body.scrambled |= u16::from(latest > start) << register;
                }
            }
            _ => {}
        }
    }
    loops
}
