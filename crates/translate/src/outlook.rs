//! What the code ahead will want of the present flags.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use crate::assembler::bit;
use crate::flags::Effect;
use crate::layout::Layout;
use crate::loops::Loop;
use crate::operands::is_high_byte;
use crate::profile::Profile;
use crate::step::{Kind, Step, has_memory};

/// A trace cannot end while its flags are lost, so this bounds how far it can overrun its depth.
const MAX_UNSEEN: u8 = 8;

/// For one place, up to the next instruction that changes the flags.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outlook {
    /// They are overwritten before anything can read them, fault or leave. This is certain.
    pub unseen: bool,
    /// The likeliest way has a guard. This and `bases` only guide.
    guarded: bool,
    /// It has one if any of these registers lacks a mask.
    bases: u16,
    distance: u8,
}

/// The outlooks on either side of the instruction that is being translated.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prospect {
    pub before: Outlook,
    pub after: Outlook,
}

/// By node number.
pub(crate) fn outlooks(
    profile: &Profile,
    layout: &Layout,
    loops: &[Option<Loop>],
) -> Vec<Prospect> {
    let mut outlooks = vec![Prospect::default(); profile.len()];
    for &number in layout.order.iter().rev() {
        let step = &profile.nodes[number].step;
        let mut after =
            layout.likeliest[number].map_or(Outlook::default(), |to| outlooks[to].before);
        after.unseen &= !step.is_indirect() && step.kind != Kind::Branch;
        let equal = match step.instruction.mnemonic() {
            Mnemonic::Je => Some(step.instruction.near_branch_target()),
            Mnemonic::Jne => Some(step.instruction.next_ip()),
            _ => None,
        };
        let likeliest = layout.likeliest[number].map(|to| profile.nodes[to].place.ip);
        let before = match loops[number] {
            Some(_) => Outlook::default(),
            // The way that the branch goes will tell all the flags.
            None if equal.is_some() && equal == likeliest => Outlook::default(),
            None => after.through(step),
        };
        outlooks[number] = Prospect { before, after };
    }
    outlooks
}

impl Outlook {
    /// Whether a guard is likely, if just these registers have masks.
    pub fn has_guard(self, masked: u16) -> bool {
        self.guarded || self.bases & !masked != 0
    }

    /// The outlook before `step`, given that this is the one after it.
    fn through(self, step: &Step) -> Self {
        let instruction = &step.instruction;
        let effect = Effect::of(instruction);
        let plain = step.kind == Kind::Plain;
        let mut before = if effect.changes() {
            Self::default()
        } else {
            self
        };
        before.distance = before.distance.saturating_add(1);
        before.unseen = match step.kind {
            Kind::Hint | Kind::Jump => self.unseen,
            _ => plain && is_quiet(instruction) && (self.unseen || effect == Effect::Overwrites),
        } && before.distance <= MAX_UNSEEN;

        before.guarded |= step.is_indirect() || before.bases & step.written != 0;
        if plain && has_memory(instruction) && instruction.mnemonic() != Mnemonic::Lea {
            let base = instruction.memory_base();
            before.guarded |= instruction.memory_index() != Register::None;
            if base.is_gpr64() && base != Register::RSP {
                before.bases |= bit(base);
            }
        }
        before
    }
}

/// Whether an original instruction neither reads the flags, nor can fault or end a trace.
fn is_quiet(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let simple = (0..instruction.op_count()).all(|operand| {
        let register = instruction.op_register(operand);
        instruction.op_kind(operand) != OpKind::Register
            || (register.is_gpr() && register.size() != 2 && !is_high_byte(register))
    });
    simple
        && match instruction.mnemonic() {
            Lea => (instruction.memory_displacement64() as i64).unsigned_abs() < 1 << 30,
            _ if has_memory(instruction) => false,
            Mov | Movzx | Movsx | Movsxd => true,
            _ => Effect::of(instruction) == Effect::Overwrites,
        }
}
