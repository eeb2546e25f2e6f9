//! Replaces each original instruction by instructions on real registers, with snapshots.
//!
//! The user's values of the borrowed registers move to slots, and the stack pointer becomes a
//! borrowed register plus a known distance. Each original runs as one instruction with one access.
//! What comes before that changes only the trace's own registers, and what comes after it cannot
//! fault, so a snapshot of the place before the original holds throughout.

mod plain;
mod stack;
mod writer;

use iced_x86::{Instruction, OpKind, Register};
use underpass_abi::sys::{UP_EXIT_UNSUPPORTED, UP_SLOT_LOW, UP_SLOT_SP};

use crate::analysis::flow::Flow;
use crate::ir::{ALWAYS, Address, Body, Charge, Input, Label, Machine, Match, Op, Target};
use crate::profile::Node;
use crate::registers::{at, slot};
use crate::step::Kind;
use crate::trace::Masks;
use writer::Writer;

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    body.rewrite(|ops, body| {
        let mut lower = Lower {
            deltas: Flow::new(body.labels),
            is_placed: vec![false; body.labels as usize],
            writer: Writer::new(body, input),
            target: Target::Pending,
        };
        lower.prologue();
        let mut falls = true;
        for (position, op) in ops.iter().enumerate() {
            // The stack is checked at the branch, whose snapshot holds whichever way it goes.
            if let [Op::At(_), Op::Exit(condition, _, Some(Target::Top)), ..] = ops[position..]
                && condition != ALWAYS
            {
                lower.writer.guard(Op::Check(input.own.stack));
            }
            lower.op(op, falls);
            falls = op.falls_through();
        }
    });
}

struct Lower<'a> {
    writer: Writer<'a>,
    /// By label, the distance to the user's stack pointer that every way there has to bring.
    deltas: Flow<i32>,
    is_placed: Vec<bool>,
    /// That of the latest indirect branch.
    target: Target,
}

impl Lower<'_> {
    fn prologue(&mut self) {
        let (own, writer) = (self.writer.own, &mut self.writer);
        for (register, slot) in own.spills() {
            writer.put(Machine::store(slot, register));
        }
        if own.stack_is_spilled() {
            writer.put(Machine::load(own.stack, slot(UP_SLOT_SP)));
        }
        if own.limit != Register::None {
            writer.put(Machine::load(own.limit, slot(UP_SLOT_LOW)));
        }
    }

    fn op(&mut self, op: &Op, falls: bool) {
        let writer = &mut self.writer;
        match *op {
            Op::Original(number) => {
                if self.original(number).is_none() {
                    self.writer.body.cuts.push((number, UP_EXIT_UNSUPPORTED));
                }
            }
            Op::At(place) => writer.go_to(place, 0),
            Op::Transfer(number) => stack::transfer(writer, writer.input.node(number)),
            Op::Label(label) => {
                if let Some(&delta) = self.deltas.at(label) {
                    match falls {
                        true => writer.set_sp_delta(delta),
                        false => writer.sp_delta = delta,
                    }
                }
                writer.label(*op);
            }
            Op::Head(label, _) => {
                self.leave_for(label);
                self.is_placed[label as usize] = true;
                self.writer.describe();
                self.writer.label(*op);
            }
            Op::Jump(_, label) => {
                self.leave_for(label);
                if self.is_placed[label as usize] {
                    self.writer.guard(Op::Spend(Charge::Round(label), 0));
                }
                self.writer.mark(*op);
            }
            Op::Exit(condition, kind, Some(Target::Top)) => {
                let top = match condition {
                    ALWAYS => stack::top(writer, 0),
                    _ => at(writer.own.stack, writer.sp_delta.into()),
                };
                writer.guard(Op::Exit(condition, kind, Some(Target::Memory(top))));
            }
            Op::Exit(condition, kind, report) => {
                writer.guard(Op::Exit(condition, kind, report.map(|_| self.target)));
            }
            Op::Match(it) => {
                if let Some(label) = it.otherwise {
                    self.leave_for(label);
                }
                let target = self.target;
                self.writer.guard(Op::Match(Match { target, ..it }));
            }
            Op::Check(_) => writer.guard(*op),
            Op::Expect(it) => {
                let displacement = writer.relative(it.address);
                writer.guard(Op::Address(Address {
                    displacement,
                    ..Address::at(Register::None)
                }));
                writer.guard(*op);
            }
            _ => writer.mark(*op),
        }
    }

    /// The first way to a label sets its distance to the stack pointer, and the others adjust.
    fn leave_for(&mut self, label: Label) {
        match self.deltas.at(label) {
            Some(&delta) => self.writer.set_sp_delta(delta),
            None => self.deltas.jump(label, &self.writer.sp_delta, |_, _| ()),
        }
    }

    /// Returns `None` if the instruction cannot be expressed within the sandbox.
    fn original(&mut self, number: u32) -> Option<()> {
        let writer = &mut self.writer;
        let node = writer.input.node(number);
        let instruction = &node.step.instruction;
        writer.mark(Op::Origin(number));
        writer.go_to(node.place, node.step.x87_opcode);
        if writer.input.masks == Masks::Naive {
            writer.set_sp_delta(0);
        }
        match node.step.kind {
            Kind::Hint | Kind::Jump | Kind::Branch | Kind::Unsupported => {}
            Kind::Plain => plain::lower(writer, number)?,
            Kind::String => string(writer, instruction, number),
            Kind::Push => stack::push(writer, instruction)?,
            Kind::Pop => stack::pop(writer, instruction.op0_register()),
            Kind::Leave => stack::leave(writer),
            Kind::Call => stack::transfer(writer, node),
            Kind::SystemCall => writer.set_sp_delta(0),
            Kind::IndirectJump | Kind::IndirectCall | Kind::Return => {
                self.target = Target::Register(writer.own.address);
                self.target = fetch_target(writer, node)?;
            }
        }
        Some(())
    }
}

fn string(writer: &mut Writer<'_>, instruction: &Instruction, number: u32) {
    for kind in instruction.op_kinds() {
        match kind {
            OpKind::MemorySegRSI => writer.guard(Op::Check(Register::RSI)),
            OpKind::MemoryESRDI => writer.guard(Op::Check(Register::RDI)),
            _ => {}
        }
    }
    if instruction.has_rep_prefix() || instruction.has_repne_prefix() {
        writer.guard(Op::Check(Register::RCX));
        writer.guard(Op::Spend(Charge::Repeats, 0));
    }
    writer.put(Machine {
        faults: true,
        ..writer.original(number)
    });
}

/// A target with one candidate is compared where it lies. Any other is loaded, and is then neither
/// in %rcx nor in `Borrowed::value`, which a match may need.
fn fetch_target(writer: &mut Writer<'_>, node: &Node) -> Option<Target> {
    let (instruction, spare) = (&node.step.instruction, writer.own.address);
    let is_single = node.targets.len() == 1;
    if node.step.kind == Kind::Return {
        let top = stack::top(writer, 0);
        if is_single {
            return Some(Target::Memory(top));
        }
        writer.put(Machine::load(spare, top));
    } else if instruction.op0_kind() == OpKind::Memory {
        writer.access(instruction)?;
        if is_single {
            return Some(Target::Pending);
        }
        writer.load_accessed(spare);
    } else if instruction.op0_register() == Register::RCX {
        writer.put(Machine::load(spare, Register::RCX));
    } else {
        return Some(Target::Register(
            writer.read(instruction.op0_register(), spare),
        ));
    }
    Some(Target::Register(spare))
}
