//! Writes the final operations as bytes, and their snapshots as points.
//!
//! The body comes first. After it come the exits that a condition leads to, then a *landing* for each
//! repair that a fault has to make, and last the epilogue, which gives the borrowed registers back.

mod output;

use iced_x86::{Code, MemoryOperand, OpKind, Register};
use rustc_hash::FxHashMap;
use underpass_abi::sys::*;

use crate::ir::{
    ALWAYS, Body, Charge, Input, Machine, Op, Operand, Snapshot, Target, make_flags, probe,
};
use crate::registers::{at, bit, slot};
use crate::trace::{Masks, Translation};
use output::{Jump, Output, Repair};

#[derive(Clone, Copy, PartialEq)]
struct Exit {
    snapshot: Snapshot,
    kind: u32,
    report: Option<Target>,
}

struct Encoder<'a> {
    input: &'a Input<'a>,
    out: Output<'a>,
    snapshot: Snapshot,
    /// By label, its offset.
    offsets: Vec<u32>,
    jumps: Vec<(Jump, u32)>,
    cold_exits: Vec<(Jump, Exit)>,
    jumps_to_epilogue: Vec<Jump>,
}

/// Adds a cut to the body for each node that has an instruction with no encoding.
pub(crate) fn run(body: &mut Body, input: &Input<'_>) -> Translation {
    let mut encoder = Encoder {
        input,
        out: Output::new(input.profile),
        snapshot: Snapshot::at(input.profile.entry()),
        offsets: vec![0; body.labels as usize],
        jumps: Vec::new(),
        cold_exits: Vec::new(),
        jumps_to_epilogue: Vec::new(),
    };
    encoder.open();
    for op in &body.ops {
        if encoder.op(op).is_none() {
            body.cuts
                .push((encoder.out.node as u32, UP_EXIT_UNSUPPORTED));
        }
    }
    let weight = encoder.out.weight();
    encoder.cold_exits(body);
    encoder.close(body);
    let (trace, relocations) = encoder.out.finish();
    Translation {
        trace,
        relocations: Some(relocations),
        weight,
    }
}

impl Encoder<'_> {
    /// Names the borrowed registers whose user values need no saving, and says where the flags are.
    fn open(&mut self) {
        let own = self.input.own;
        self.out.point(&self.snapshot, UP_EXIT_FAULT);
        let stack = bit(own.stack) & !own.spilled;
        let options = u32::from(self.input.has_flags_in_slot()) * UP_BORROW_FLAGS;
        let [unsaved, stack] = [own.set & !own.spilled, stack].map(|set| (set >> 8) as u8);
        self.out.bytes(&UP_BORROW_OPCODE.to_le_bytes());
        self.out.bytes(&[unsaved, stack, options as u8, 0]);
    }

    fn op(&mut self, op: &Op) -> Option<()> {
        match *op {
            Op::Machine(ref machine) => {
                if machine.faults {
                    self.out.point(&self.snapshot, UP_EXIT_FAULT);
                }
                self.out.instruction(machine)?;
            }
            Op::Snapshot(snapshot) => self.snapshot = snapshot,
            Op::Origin(number) => self.out.origin(number),
            Op::Label(label) => {
                self.offsets[label as usize] = self.out.offset();
                self.out.is_cold = false;
            }
            Op::Head(label, kept) => {
                // This makes the verifier forget the other masks, so no round has to run it.
                let kept = at(Register::RAX, kept.into());
                self.out
                    .own(Machine::reading(Code::Nop_rm32, [kept.into()]));
                self.offsets[label as usize] = self.out.offset();
            }
            Op::Jump(condition, label) => {
                self.jumps.push((self.out.jump(condition), label));
                // What a short jump skips is the way of a target that was not expected.
                self.out.is_cold |= condition == Code::Jrcxz_rel8_64;
            }
            Op::Exit(condition, kind, report) => {
                let exit = Exit {
                    snapshot: self.snapshot,
                    kind,
                    report,
                };
                match condition {
                    ALWAYS => self.exit(&exit),
                    _ => self.cold_exits.push((self.out.jump(condition), exit)),
                }
            }
            Op::Spend(charge, amount) => self.spend(charge, amount),
            _ => unreachable!("an earlier pass has replaced {op:?}"),
        }
        Some(())
    }

    fn spend(&mut self, charge: Charge, amount: u32) {
        let (own, budget) = (self.input.own, slot(UP_SLOT_BUDGET));
        let sum = match charge {
            Charge::Round(_) => at(own.value, amount.into()),
            Charge::Repeats => MemoryOperand::with_base_index(own.value, Register::RCX),
        };
        self.out.point(&self.snapshot, UP_EXIT_BUDGET);
        self.out.own(Machine::load(own.value, budget));
        self.out.own(Machine::lea(own.value, sum));
        self.out.own(Machine::store(budget, own.value));
        if self.input.masks != Masks::None {
            (probe(own.value, own).into_iter()).for_each(|it| self.out.own(it));
        }
    }

    /// The CPU's registers and flags are the user's by now.
    fn exit(&mut self, exit: &Exit) {
        let snapshot = Snapshot {
            recipe: None,
            sunk: (0, 0),
            ..exit.snapshot
        };
        let target = exit.report.map(|target| match target {
            Target::Memory(memory) => {
                self.out.point(&snapshot, UP_EXIT_FAULT);
                self.out.own(Machine::load(self.input.own.value, memory));
                self.input.own.value
            }
            Target::Register(register) => register,
            Target::Pending | Target::Top => unreachable!("`guards` leaves no target pending"),
        });
        if let Some(target) = target {
            self.out.own(Machine::store(slot(UP_SLOT_TARGET), target));
        }
        let number = self.out.point(&snapshot, exit.kind);
        let number = Operand::Immediate(OpKind::Immediate32, number.into());
        let operands = [slot(UP_SLOT_EXIT).into(), number];
        (self.out).own(Machine::reading(Code::Mov_rm32_imm32, operands));
        self.jumps_to_epilogue.push(self.out.jump(ALWAYS));
    }

    fn repair(&mut self, body: &Body, Repair { sunk, recipe }: Repair) {
        (body.sunk(sunk).iter()).for_each(|&it| self.out.own(it));
        if let Some(number) = recipe {
            let recipe = &body.recipes[number as usize];
            make_flags(recipe, self.input.own, |it| self.out.own(it));
        }
    }

    fn cold_exits(&mut self, body: &Body) {
        for alike in std::mem::take(&mut self.cold_exits).chunk_by(|a, b| a.1 == b.1) {
            for &(jump, _) in alike {
                self.out.aim(jump, self.out.offset());
            }
            let exit = &alike[0].1;
            self.repair(body, Repair::of(&exit.snapshot));
            self.exit(exit);
        }
    }

    fn close(&mut self, body: &Body) {
        let own = self.input.own;
        let mut starts = Vec::new();
        let mut landings = FxHashMap::default();
        for repair in self.out.take_repairs() {
            let recipe = repair.recipe.map(|number| &body.recipes[number as usize]);
            starts.push(*landings.entry((repair.sunk, recipe)).or_insert_with(|| {
                let start = self.out.offset();
                self.repair(body, repair);
                self.jumps_to_epilogue.push(self.out.jump(ALWAYS));
                start
            }));
        }
        let epilogue = self.out.start_epilogue(&starts);
        if own.stack_is_spilled() {
            self.out.own(Machine::store(slot(UP_SLOT_SP), own.stack));
        }
        for (register, slot) in own.spills() {
            self.out.own(Machine::load(register, slot));
        }
        for &jump in &self.jumps_to_epilogue {
            self.out.aim(jump, epilogue);
        }
        for &(jump, label) in &self.jumps {
            self.out.aim(jump, self.offsets[label as usize]);
        }
    }
}
