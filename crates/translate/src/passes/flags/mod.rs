//! Turns checks and matches into instructions, and keeps the user's flags recoverable meanwhile.
//!
//! Where the user's flags have a recipe, a guard may overwrite them. They are then made again only
//! for an instruction that reads them, and each snapshot in between names the recipe. A register
//! that the recipe needs is saved, or the flags are made, before anything overwrites it. Without a
//! recipe, a guard uses instructions that leave the flags alone.

mod sequences;
mod writer;

use iced_x86::{Code, Mnemonic, OpKind, Register};

use crate::analysis::flow::Flow;
use crate::analysis::liveness::{Demand, Liveness, liveness};
use crate::ir::{ALWAYS, Body, Charge, Input, Label, Machine, Op, Source};
use crate::recipe::{self, Recipe};
use crate::registers::{bit, input_slot, is_high_byte, resized};
use crate::step::{Effect, has_memory, is_plain_shift};
use crate::trace::Masks;
use writer::{Flags, Writer, merge};

struct Pass<'a> {
    writer: Writer<'a>,
    masks: Masks,
    liveness: Liveness,
    flow: Flow<Flags>,
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    body.rewrite(|ops, body| {
        let equal = (body.recipes.len() as u32, 0);
        body.recipes.extend([Recipe::Equal, Recipe::Entry]);
        let flags = match input.has_flags_in_slot() {
            true => Flags::deferred((equal.0 + 1, 0)),
            false => Flags::default(),
        };
        let mut pass = Pass {
            masks: input.masks,
            liveness: liveness(ops, body.labels),
            flow: Flow::new(body.labels),
            writer: Writer {
                body,
                own: input.own,
                flags,
                snapshot: None,
                described: None,
                equal,
            },
        };
        let mut position = 0;
        while position < ops.len() {
            position += match ops[position] {
                Op::Machine(_) => pass.bundle(ops, position),
                ref op => {
                    pass.op(op, position.checked_sub(1).map(|before| &ops[before]));
                    1
                }
            };
        }
    });
}

/// What the instructions of a bundle do together.
#[derive(Default)]
struct Summary {
    length: usize,
    reads: bool,
    changes: bool,
    written: u16,
    written_before_fault: u16,
}

fn summarize(ops: &[Op]) -> Summary {
    let mut summary = Summary::default();
    for (position, op) in ops.iter().enumerate() {
        match op {
            Op::Machine(machine) if machine.bundled || position == 0 => {
                if machine.faults {
                    summary.written_before_fault = summary.written;
                }
                summary.length = position + 1;
                summary.reads |= machine.effect.reads();
                summary.changes |= machine.effect.changes();
                summary.written |= machine.written;
            }
            Op::Snapshot(_) => {}
            _ => break,
        }
    }
    summary
}

impl Pass<'_> {
    fn op(&mut self, op: &Op, previous: Option<&Op>) {
        let writer = &mut self.writer;
        match *op {
            Op::Snapshot(snapshot) => writer.snapshot = Some(snapshot),
            Op::Check(register) => sequences::check(writer, register),
            Op::Match(ref it) => sequences::compare(writer, it, |writer| {
                if let Some(label) = it.otherwise {
                    self.flow.jump(label, &writer.flags, |_, _| ());
                }
            }),
            Op::Expect(ref it) => sequences::expect(writer, it),
            Op::Confirm(ref it) => sequences::confirm(writer, it),
            Op::Defer(number) => self.defer(number),
            Op::Label(label) => self.label(label, previous.is_none_or(Op::falls_through)),
            Op::Head(..) => {
                writer.settle();
                (writer.flags, writer.described) = (Flags::default(), None);
                writer.body.ops.push(*op);
            }
            Op::Spend(charge, _) => {
                writer.settle();
                let keeps = |(_, needs): &(u32, u16)| {
                    charge != Charge::Repeats && needs & bit(writer.own.value) == 0
                };
                writer.flags.recipe = writer.flags.recipe.filter(keeps);
                writer.guard(*op);
            }
            Op::Jump(condition, label) => {
                if !matches!(previous, Some(Op::Spend(Charge::Round(_), _))) {
                    self.jump(condition, label);
                }
                self.writer.body.ops.push(*op);
                self.writer.passed(condition);
            }
            Op::Exit(condition, ..) => {
                writer.settle();
                writer.guard(*op);
                writer.passed(condition);
            }
            _ => writer.body.ops.push(*op),
        }
    }

    fn defer(&mut self, number: u32) {
        let writer = &mut self.writer;
        writer.flags = Flags::deferred(match writer.body.recipes[number as usize] {
            Recipe::Equal => writer.equal,
            recipe => (number, recipe.needs(writer.own)),
        });
        if self.masks == Masks::Naive {
            writer.forget_recipe();
        }
    }

    /// Where ways join, no recipe is left to be run, since it would hold for only one of them.
    fn prepare_for(&mut self, label: Label) {
        match self.liveness.labels[label as usize] {
            (_, 0 | 1) => {}
            (Demand { dead: true, .. }, _) => self.writer.flags.recipe = None,
            _ => self.writer.settle(),
        }
    }

    fn jump(&mut self, condition: Code, label: Label) {
        match condition {
            ALWAYS => self.prepare_for(label),
            _ => self.writer.settle(),
        }
        let (here, writer) = (self.writer.flags, &mut self.writer);
        writer.passed(condition.negate_condition_code());
        let there = std::mem::replace(&mut writer.flags, here);
        let recipes = &writer.body.recipes;
        (self.flow).jump(label, &there, |into, other| merge(into, other, recipes));
    }

    fn label(&mut self, label: Label, falls: bool) {
        if falls {
            self.prepare_for(label);
        }
        let Writer { body, flags, .. } = &mut self.writer;
        (self.flow).arrive(label, flags, falls, |into, other| {
            merge(into, other, &body.recipes);
        });
        body.ops.push(Op::Label(label));
        self.writer.described = None;
    }

    /// Writes the bundle that starts at `start`, and returns its length.
    fn bundle(&mut self, ops: &[Op], start: usize) -> usize {
        let summary = summarize(&ops[start..]);
        let members = &ops[start..][..summary.length];
        let after = self.liveness.before[start + summary.length];
        if let [Op::Machine(lone)] = members
            && after.guarded
            && self.masks == Masks::Shared
            && lone.effect == Effect::Overwrites
            && self.with_recipe(lone).is_some()
        {
            return 1;
        }

        let writer = &mut self.writer;
        if summary.reads {
            writer.settle();
        }
        if !summary.changes && !after.dead {
            writer.release(summary.written, after.guarded);
        } else if writer.flags.stale {
            writer.release(summary.written_before_fault, false);
        }
        for op in members {
            match op {
                Op::Machine(machine) => self.instruction(machine),
                _ => self.op(op, None),
            }
        }
        summary.length
    }

    fn instruction(&mut self, machine: &Machine) {
        let writer = &mut self.writer;
        writer.put(*machine);
        if !machine.effect.changes() {
            let is_kept = |(_, needs): &(u32, u16)| needs & machine.written == 0;
            writer.flags.recipe = writer.flags.recipe.filter(is_kept);
        } else if self.masks == Masks::Naive {
            writer.flags = Flags::default();
        } else {
            writer.changed_by(&machine.instruction);
        }
    }

    /// Spends one more instruction on a comparison with memory, or on a shift, to give it a recipe.
    fn with_recipe(&mut self, machine: &Machine) -> Option<()> {
        let (it, own) = (&machine.instruction, self.writer.own);
        if is_plain_shift(it) {
            let shifted = it.op0_register().full_register();
            let recipe = Recipe::redo(*it, shifted, recipe::Input::SAVED, own)?;
            self.writer.put(Machine::store(input_slot(), shifted));
            self.instruction(machine);
            self.writer.set_recipe(Some(recipe));
            return Some(());
        }
        let has_high_byte = is_high_byte(it.op0_register()) || is_high_byte(it.op1_register());
        let compares = matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Test);
        if !compares || !has_memory(it) || has_high_byte {
            return None;
        }
        let (code, loaded, compared) = match it.memory_size().size() {
            1 => (Code::Movzx_r32_rm8, Register::EAX, Register::AL),
            2 => (Code::Movzx_r32_rm16, Register::EAX, Register::AX),
            4 => (Code::Mov_r32_rm32, Register::EAX, Register::EAX),
            _ => (Code::Mov_r64_rm64, Register::RAX, Register::RAX),
        };
        let operands = [resized(own.value, loaded).into(), machine.memory().into()];
        self.writer.put(Machine::writing(code, operands));

        let mut comparison = Machine {
            source: Source::Assembled,
            faults: false,
            ..*machine
        };
        let position = u32::from(it.op0_kind() != OpKind::Memory);
        let instruction = &mut comparison.instruction;
        instruction.set_segment_prefix(Register::None);
        instruction.set_op_kind(position, OpKind::Register);
        instruction.set_op_register(position, resized(own.value, compared));
        self.instruction(&comparison);
        Some(())
    }
}
