//! Takes a move off the usual way, where its result is overwritten before that way forks or ends.
//!
//! Until then the instructions that read the result read the move's source instead, which has to
//! stay as it is. The move itself *sinks* into the snapshots in between. So wherever the trace ends,
//! the registers and the slots get the values that they would have had.

use iced_x86::{Code, OpKind, Register};

use crate::analysis::uses::{Holders, Uses, holder, is_zeroing, replace};
use crate::ir::{ALWAYS, Body, Input, Machine, Op, Snapshot};
use crate::recipe::Recipe;
use crate::registers::Borrowed;
use crate::relocation::Absolute;
use crate::step::Effect;
use crate::trace::Masks;

/// A landing has room for this many moves beside any recipe.
const MAX_SUNK: usize = 6;
/// No move sinks past more operations than this, which keeps the pass linear.
const MAX_DISTANCE: usize = 400;
/// Those of an operation that no move sinks past.
const BARRIER: Uses = Uses {
    read: Holders::MAX,
    fixed: Holders::MAX,
    wide: Holders::MAX,
    changed: Holders::MAX,
    set: 0,
};

/// An instruction that cannot fault, and does nothing but set one holder.
struct Move {
    /// What a snapshot makes of it.
    machine: Machine,
    /// The register that it copies, and whether all of that rather than the low half.
    copied: Option<(Register, bool)>,
}

impl Move {
    fn of(machine: &Machine) -> Option<Self> {
        let it = &machine.instruction;
        let (to, from) = (it.op0_register(), it.op1_register());
        let is_between_registers = it.op_kinds().all(|kind| kind == OpKind::Register);
        let (machine, copied) = match it.code() {
            _ if machine.faults => return None,
            // Only this form passes a mask on, which an exit may need for its target.
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 if is_between_registers => {
                (Machine::load(to, from), Some((from, true)))
            }
            Code::Mov_r32_rm32 | Code::Mov_rm32_r32 if is_between_registers => {
                (*machine, Some((from.full_register(), false)))
            }
            Code::Mov_r64_rm64 | Code::Mov_rm64_r64 | Code::Lea_r64_m => (*machine, None),
            Code::Mov_r32_imm32 | Code::Mov_r64_imm64 | Code::Mov_rm64_imm32 => (*machine, None),
            _ if is_zeroing(it) => {
                let zero = Machine::constant(to.full_register(), Absolute::fixed(0));
                (zero, None)
            }
            _ => return None,
        };
        Some(Self { machine, copied })
    }
}

fn uses(op: &Op, own: Borrowed) -> Uses {
    match op {
        Op::Machine(machine) => Uses::of(machine, own),
        Op::Exit(ALWAYS, ..) => BARRIER,
        Op::Exit(..) | Op::Origin(_) | Op::Snapshot(_) => Uses::default(),
        _ => BARRIER,
    }
}

/// How many of `later` come before the one that overwrites the move's result, if it can sink so far.
fn span(it: &Move, own: Uses, later: &[Uses]) -> Option<usize> {
    for (distance, uses) in later.iter().take(MAX_DISTANCE).enumerate() {
        let cannot_replace = match it.copied {
            Some((_, true)) => uses.fixed,
            Some((_, false)) => uses.fixed | uses.wide,
            None => uses.read,
        };
        if cannot_replace & own.set != 0 || uses.changed & own.read != 0 {
            return None;
        } else if uses.set == own.set {
            return Some(distance);
        } else if uses.changed & own.set != 0 {
            return None;
        }
    }
    None
}

/// How many of `later` come before the one that overwrites the flags, if only faults can see them.
fn span_of_flags(later: &[Op]) -> Option<usize> {
    for (distance, op) in later.iter().take(MAX_DISTANCE).enumerate() {
        match op {
            // The passes' own instructions do not declare their effects.
            Op::Machine(machine) => match Effect::of(&machine.instruction) {
                Effect::Overwrites => return Some(distance),
                Effect::Ignores => {}
                _ => return None,
            },
            Op::Origin(_) | Op::Snapshot(_) => {}
            _ => return None,
        }
    }
    None
}

struct Sinker<'a> {
    body: &'a mut Body,
    own: Borrowed,
    ops: &'a mut [Op],
    uses: Vec<Uses>,
    /// The moves that have not been made, each with the position of the last operation that lacks it.
    sunk: Vec<(Machine, usize)>,
    /// Where the body has those, once a snapshot has needed them.
    listed: Option<(u32, u32)>,
    /// Before this position, the flags that have no recipe are those of a sunk `xor`.
    equal_until: usize,
    /// The number of the recipe for those.
    equal: u32,
}

impl Sinker<'_> {
    /// Returns `None` if the operation has to stay. Few are moves, so it is kept out of the loop.
    #[inline(never)]
    fn sink(&mut self, position: usize) -> Option<()> {
        let Op::Machine(machine) = &self.ops[position] else {
            return None;
        };
        let (it, own, next) = (Move::of(machine)?, self.uses[position], position + 1);
        let others = self.sunk.iter().filter(|(_, last)| *last > position);
        (own.read & own.set == 0 && others.count() < MAX_SUNK).then_some(())?;
        let last = next + span(&it, own, &self.uses[next..])?;
        if is_zeroing(&machine.instruction) {
            self.equal_until = next + span_of_flags(&self.ops[next..])? + 1;
        }
        if let Some((source, _)) = it.copied {
            let result = Register::RAX + holder(&it.machine.instruction, 0)? as u32;
            for (op, uses) in self.ops[next..=last].iter_mut().zip(&mut self.uses[next..]) {
                if let (Op::Machine(reader), 1..) = (op, uses.read & own.set) {
                    replace(reader, result, source, self.own);
                    *uses = Uses::of(reader, self.own);
                }
            }
        }
        self.sunk.push((it.machine, last));
        self.listed = None;
        Some(())
    }

    /// `original`, with what has sunk into it at `position`.
    fn snapshot(&mut self, original: Snapshot, position: usize) -> Snapshot {
        let sunk = *self.listed.get_or_insert_with(|| {
            let start = self.body.sunk.len() as u32;
            self.body.sunk.extend(self.sunk.iter().map(|it| it.0));
            match self.sunk.len() as u32 {
                0 => (0, 0),
                count => (start, start + count),
            }
        });
        let equal = (position < self.equal_until).then_some(self.equal);
        Snapshot {
            sunk,
            recipe: original.recipe.or(equal),
            ..original
        }
    }

    fn run(&mut self) {
        // The snapshot of the operations that are being read, and of those being written.
        let (mut original, mut described) = (None, None);
        let mut starts_bundle = false;
        for position in 0..self.ops.len() {
            if self.sunk.iter().any(|(_, last)| *last < position) {
                self.sunk.retain(|(_, last)| *last >= position);
                self.listed = None;
            }
            if self.uses[position].set != 0 && self.sink(position).is_some() {
                starts_bundle = true;
                continue;
            }
            match &mut self.ops[position] {
                Op::Snapshot(snapshot) => {
                    original = Some(*snapshot);
                    continue;
                }
                Op::Label(_) | Op::Head(..) => described = None,
                Op::Machine(machine) => machine.bundled &= !std::mem::take(&mut starts_bundle),
                _ => {}
            }
            if self.ops[position].can_end_trace() {
                let snapshot = original.map(|it| self.snapshot(it, position));
                if std::mem::replace(&mut described, snapshot) != snapshot {
                    self.body.ops.extend(snapshot.map(Op::Snapshot));
                }
            }
            (self.body.ops).extend_from_slice(&self.ops[position..=position]);
        }
    }
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks == Masks::Naive || input.is_draft {
        return;
    }
    body.rewrite(|ops, body| {
        body.recipes.push(Recipe::Equal);
        Sinker {
            own: input.own,
            uses: ops.iter().map(|op| uses(op, input.own)).collect(),
            ops,
            sunk: Vec::new(),
            listed: None,
            equal_until: 0,
            equal: body.recipes.len() as u32 - 1,
            body,
        }
        .run();
    });
}
