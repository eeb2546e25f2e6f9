//! Chooses the three or four registers that the trace keeps for itself: those that the paths use
//! least. No listed instruction uses r8 to r15 implicitly, so each use is one that `lower` sees.

use iced_x86::Register::{self, *};

use crate::profile::Profile;
use crate::registers::{Borrowed, bit};
use crate::step::Kind;
use crate::trace::Masks;

/// About one access in this many, apart from those to the stack and to fixed places, needs a mask.
const ACCESSES_PER_MASK: u64 = 3;
/// A mask in a register saves two loads each time. Borrowing one takes about this many.
const COST_OF_BORROWING: u64 = 4;

pub(crate) fn run(profile: &Profile, masks: Masks) -> Borrowed {
    let mut uses = [0u64; 16];
    let mut accesses = 0;
    for node in &profile.nodes {
        let (step, visits) = (&node.step, u64::from(node.visits));
        let (base, index) = (
            step.instruction.memory_base(),
            step.instruction.memory_index(),
        );
        if step.kind == Kind::Plain && step.accesses && base.is_gpr64() && base != RSP {
            accesses += visits;
        }
        let of = |register: Register| {
            if register.is_gpr64() {
                bit(register)
            } else {
                0
            }
        };
        let mut used = (step.named | of(base) | of(index)) & 0xff00;
        while used != 0 {
            uses[used.trailing_zeros() as usize] += visits;
            used &= used - 1;
        }
    }
    // Ties go to the registers that the kernel need not save.
    let mut candidates = [R11, R10, R9, R8, R15, R14, R13, R12];
    candidates.sort_by_key(|register| uses[register.number()]);
    let runs = profile.nodes.first().map_or(0, |node| node.visits);
    let cost = uses[candidates[3].number()] + COST_OF_BORROWING * u64::from(runs);
    let with_limit = masks == Masks::Shared && 2 * accesses / ACCESSES_PER_MASK > cost;
    let taken = &candidates[..3 + usize::from(with_limit)];
    let in_use = taken.iter().filter(|register| uses[register.number()] > 0);
    Borrowed {
        stack: taken[0],
        address: taken[1],
        value: taken[2],
        limit: taken.get(3).copied().unwrap_or(Register::None),
        set: taken.iter().copied().map(bit).sum(),
        spilled: in_use.copied().map(bit).sum(),
    }
}
