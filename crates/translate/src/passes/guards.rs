//! Gives each access an operand that the verifier accepts, with as few checks as it can.
//!
//! The pass knows which registers have masks, and which hold the same value up to a constant. An
//! address within reach of a masked register needs no check, and a check of a masked register is
//! dropped. A check ends the trace before its mask could change a value, so masks matter only to
//! speculation, and can be applied in place. A pointer that was pushed and is still in a masked
//! register is compared with the stack rather than popped, which is cheaper than a new check.

use iced_x86::{MemoryOperand, Register};
use rustc_hash::FxHashMap;
use underpass_abi::sys::*;

use crate::analysis::bases::bases;
use crate::analysis::bounds::Bounds;
use crate::analysis::flow::Flow;
use crate::analysis::loops::{Loop, is_field, loops};
use crate::analysis::saves::Saves;
use crate::analysis::values::{Unknowns, Value, Values};
use crate::ir::{
    ALWAYS, Address, Body, Charge, Confirm, Expect, Holder, Input, Label, Machine, Match, Op,
    Source, Target, set_memory,
};
use crate::registers::{Borrowed, at, bit, members};
use crate::trace::Masks;

#[derive(Clone)]
struct State {
    bounds: Bounds,
    values: Values,
}

struct Guards<'a> {
    body: &'a mut Body,
    input: &'a Input<'a>,
    own: Borrowed,
    state: State,
    unknowns: Unknowns,
    flow: Flow<State>,
    loops: FxHashMap<Label, Loop>,
    /// By head, the masks that a jump back has to bring.
    kept: FxHashMap<Label, u16>,
    saves: Saves,
    /// The operand for the latest address.
    operand: MemoryOperand,
    /// The registers whose values are bases after the present operation.
    wanted: u16,
    node: u32,
    in_bundle: bool,
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    body.rewrite(|ops, body| {
        let mut unknowns = Unknowns::default();
        let mut guards = Guards {
            flow: Flow::new(body.labels),
            body,
            input,
            own: input.own,
            state: State {
                bounds: Bounds::default(),
                values: Values::unknown(&mut unknowns),
            },
            unknowns,
            loops: loops(ops),
            kept: FxHashMap::default(),
            saves: Saves::default(),
            operand: at(input.own.address, 0),
            wanted: 0,
            node: 0,
            in_bundle: false,
        };
        let mut falls = true;
        for (op, wanted) in ops.iter().zip(bases(ops, guards.body.labels)) {
            guards.wanted = wanted;
            guards.op(op, falls);
            falls = op.falls_through();
        }
    });
}

fn fits(displacement: i64) -> bool {
    (UP_MIN_DISPLACEMENT.into()..=i32::MAX.into()).contains(&displacement)
}

/// A move between two registers that are equal, so that only the verifier sees a change.
fn pass_mask(to: Register, from: Register) -> Machine {
    Machine {
        written: 0,
        ..Machine::load(to, from)
    }
}

fn merge(into: &mut State, other: &State, unknowns: &mut Unknowns) {
    into.bounds.merge(other.bounds);
    into.values.merge(&other.values, unknowns);
}

impl Guards<'_> {
    fn op(&mut self, op: &Op, falls: bool) {
        match *op {
            Op::Machine(ref machine) => return self.instruction(machine),
            Op::Snapshot(_) => return self.body.ops.push(*op),
            Op::Check(register) => return self.check(register),
            Op::Match(it) => return self.compare(it),
            Op::Expect(it) => {
                let memory = Some(self.operand);
                return self.mark(Op::Expect(Expect { memory, ..it }));
            }
            Op::Head(head, _) => return self.open_loop(head),
            Op::Address(ref address) => {
                self.in_bundle = false;
                match self.guarded(address) {
                    Some(operand) => self.operand = operand,
                    None => self.body.cuts.push((self.node, UP_EXIT_UNSUPPORTED)),
                }
                return;
            }
            Op::Origin(number) => {
                self.node = number;
                if self.input.masks == Masks::Naive {
                    self.state.bounds = Bounds::default();
                }
            }
            Op::Label(label) => {
                if falls {
                    self.share_masks();
                }
                let merge = |into: &mut _, other: &_| merge(into, other, &mut self.unknowns);
                self.flow.arrive(label, &mut self.state, falls, merge);
            }
            Op::Exit(_, UP_POINT_CALL, _) => self.name_call(),
            Op::Spend(Charge::Round(head), _) => self.check_all(self.kept[&head]),
            Op::Jump(condition, label) if !self.kept.contains_key(&label) => {
                if condition == ALWAYS {
                    self.share_masks();
                }
                self.jump(label);
            }
            _ => {}
        }
        self.mark(*op);
    }

    fn mark(&mut self, op: Op) {
        self.body.ops.push(op);
        self.in_bundle = false;
    }

    /// Tells the module which call to expect. With a wrong number it only takes a slower way.
    fn name_call(&mut self) {
        if let Some(Op::Snapshot(snapshot)) = self.body.ops.last_mut()
            && let Some(number) = self.state.values.of(Register::RAX).as_constant()
        {
            snapshot.x87_opcode = number as u16;
        }
    }

    fn jump(&mut self, label: Label) {
        let merge = |into: &mut _, other: &_| merge(into, other, &mut self.unknowns);
        self.flow.jump(label, &self.state, merge);
    }

    /// Writes an instruction in one bundle with the one before it, unless it would change nothing.
    fn put(&mut self, machine: &Machine) {
        if !self.in_bundle {
            self.state.bounds.forget(bit(self.own.value));
        }
        if self.is_redundant(machine) {
            return;
        }
        let bounds = self.state.bounds;
        // Nothing may come between a `rep` and its charge.
        if !matches!(self.body.ops.last(), Some(Op::Spend(..))) {
            self.pass_masks_on(machine.written & bounds.masked & !bounds.small);
        }
        self.state.bounds.apply(machine);
        self.state.values.apply(machine, &mut self.unknowns);
        self.push(machine);
    }

    fn push(&mut self, machine: &Machine) {
        let bundled = std::mem::replace(&mut self.in_bundle, true);
        self.body.ops.push(Op::Machine(Machine {
            bundled,
            ..*machine
        }));
    }

    /// Whether it is a move that changes no value, and would tell the verifier nothing new.
    fn is_redundant(&mut self, machine: &Machine) -> bool {
        let (it, before) = (&machine.instruction, self.state.bounds);
        // Later passes use these two, unknown to this one.
        let is_unknown = machine.written == bit(self.own.value)
            || (it.memory_base() == Register::RSP && it.memory_displacement32() == UP_SLOT_SP);
        let is_needed =
            self.input.masks == Masks::Naive && machine.written != bit(self.own.address);
        if is_unknown
            || is_needed
            || !self
                .state
                .values
                .changes_nothing(machine, &mut self.unknowns)
        {
            return false;
        }
        let mut after = before;
        after.apply(machine);
        after.masked & !before.masked == 0 && after.small & !before.small == 0
    }

    fn instruction(&mut self, machine: &Machine) {
        self.in_bundle &= machine.bundled;
        if self.confirm(machine).is_some() {
            return;
        }
        if !machine.awaits_address {
            return self.put(machine);
        }
        let mut machine = Machine {
            awaits_address: false,
            ..*machine
        };
        let (it, operand) = (&mut machine.instruction, self.operand);
        let is_same = (it.memory_base(), it.memory_index()) == (operand.base, operand.index)
            && (it.memory_index_scale(), it.segment_prefix())
                == (operand.scale, operand.segment_prefix)
            && it.memory_displacement64() == operand.displacement as u64;
        if !is_same || !matches!(machine.source, Source::Copied(_)) {
            set_memory(it, operand);
            machine.source = Source::Assembled;
        }
        self.put(&machine);
    }

    /// Replaces the pop of a base by a comparison, if a masked register is likely to have its value.
    fn confirm(&mut self, machine: &Machine) -> Option<()> {
        let (kind, values) = (self.input.node(self.node).step.kind, &self.state.values);
        let (to, value) = self.saves.note(kind, machine, values, self.own)?;
        (self.wanted & bit(to) != 0 && self.input.masks == Masks::Shared).then_some(())?;
        let holders = members(self.state.bounds.masked & !bit(self.own.value));
        let register = (holders.filter(|&it| values.of(it) == value)).min_by_key(|&it| it != to)?;
        let memory = machine.memory();
        self.mark(Op::Confirm(Confirm { memory, register }));
        if register != to {
            self.put(&Machine::load(to, register));
        }
        Some(())
    }

    /// Makes `register` fit to be a base.
    fn check(&mut self, register: Register) {
        self.in_bundle = false;
        if self.state.bounds.is_masked(register) {
            return;
        }
        let twin = self.twin(register, self.state.bounds.masked);
        self.state.bounds.masked |= bit(register);
        match twin {
            _ if self.input.masks == Masks::None => {}
            Some(twin) => self.mark(Op::Machine(pass_mask(register, twin))),
            None => self.mark(Op::Check(register)),
        }
    }

    /// One of `candidates` that has the same value as `register`.
    fn twin(&self, register: Register, candidates: u16) -> Option<Register> {
        let values = &self.state.values;
        members(candidates & !bit(self.own.value)).find(|&it| values.of(it) == values.of(register))
    }

    /// Hands the masks of `lost` registers on to copies of them that are yet to be bases.
    fn pass_masks_on(&mut self, lost: u16) {
        for register in members(lost & !bit(self.own.value)) {
            let masked = self.state.bounds.masked;
            if let Some(heir) = self.twin(register, self.wanted & !masked & !lost)
                && self.twin(register, masked & !lost).is_none()
                && self.input.masks == Masks::Shared
            {
                self.state.bounds.masked |= bit(heir);
                self.push(&pass_mask(heir, register));
            }
        }
    }

    /// Which registers are equal is forgotten where ways join, so each gets its mask before that.
    fn share_masks(&mut self) {
        for heir in members(self.wanted & !self.state.bounds.masked) {
            if self.twin(heir, self.state.bounds.masked).is_some() {
                self.check(heir);
            }
        }
    }

    fn check_all(&mut self, registers: u16) {
        members(registers).for_each(|register| self.check(register));
    }

    /// Forgets all that a round might change, which leaves only the masks that it is likely to keep.
    fn open_loop(&mut self, head: Label) {
        let (own, body) = (self.own, self.loops[&head]);
        let lasting = own.set & !bit(own.address) & !bit(own.value);
        let steady = match self.input.masks {
            Masks::Naive => 0,
            _ => !(own.set | bit(Register::RSP) | body.scrambled),
        };
        self.share_masks();
        self.check_all(lasting | (body.first_bases & steady));
        let masked = self.state.bounds.masked & (lasting | steady);
        self.state.bounds = Bounds { masked, small: 0 };
        self.state.values = Values::unknown(&mut self.unknowns);
        self.kept.insert(head, masked);
        self.mark(Op::Head(head, masked));
    }

    fn compare(&mut self, mut it: Match) {
        if it.target == Target::Pending {
            it.target = Target::Memory(self.operand);
        }
        // Left in `address`, a place in the code is a base for that code's data.
        let spare = self.own.address;
        if let (Target::Memory(memory), None) = (it.target, it.expected.as_immediate()) {
            self.in_bundle = false;
            let held = self.state.values.of(spare).as_absolute();
            if memory.base == spare && held.is_some() {
                it.kept = held;
            } else if memory.base == spare {
                self.put(&Machine::load(spare, memory));
                it.target = Target::Register(spare);
            } else {
                self.put(&Machine::constant(spare, it.expected));
                it.is_loaded = true;
            }
        }
        if let Some(label) = it.otherwise {
            self.jump(label);
        }
        self.mark(Op::Match(it));
    }

    /// An operand for `address` that needs no new mask, off `likely` if that will do.
    fn within_reach(&self, address: Value, likely: Holder) -> Option<MemoryOperand> {
        if let Some(low) = address.as_constant().filter(|&low| low <= i32::MAX as u64) {
            return Some(at(Register::None, low as i64));
        }
        let off = |base| {
            let distance = address.beyond(self.state.values.of(base))?;
            fits(distance).then(|| at(base, distance))
        };
        if let Holder::Register(likely) = likely
            && self.state.bounds.is_masked(likely)
            && let Some(operand) = off(likely)
        {
            return Some(operand);
        }
        members(self.state.bounds.masked & !bit(self.own.value)).find_map(off)
    }

    /// An operand that the verifier accepts, for the same memory. It leaves `value` free.
    fn guarded(&mut self, address: &Address) -> Option<MemoryOperand> {
        let offset = address.displacement.as_immediate().map(i64::from);
        let offset = offset.filter(|&it| fits(it));
        if let (true, Holder::NONE, Holder::NONE, Some(offset)) =
            (address.in_fs, address.base, address.index, offset)
        {
            return Some(MemoryOperand {
                segment_prefix: Register::FS,
                ..at(Register::None, offset)
            });
        }
        let (own, values) = (self.own, &self.state.values);
        let (index, scale) = (values.in_holder(address.index), address.scale);
        let displacement = Value::absolute(address.displacement);
        let mut start = self
            .unknowns
            .sum(values.in_holder(address.base), displacement, 1);
        if address.in_fs {
            start = self
                .unknowns
                .sum(start, values.in_holder(Holder::Slot(UP_SLOT_FS)), 1);
        }
        let whole = self.unknowns.sum(start, index, scale);
        if let Some(operand) = self.within_reach(whole, address.base) {
            return Some(operand);
        }
        // An address far from its object might be a user address in some processes only.
        let ip = self.input.node(self.node).place.ip;
        let known = whole.as_absolute();
        let known = known.filter(|it| it.object.is_none() || it.address.abs_diff(ip) >> 32 == 0);
        if let Some(known) = known {
            self.put(&Machine::constant(own.address, known));
            return (known.address >> UP_ADDRESS_BITS == 0).then(|| at(own.address, 0));
        }
        let small_index = match address.index {
            Holder::Register(index) if self.state.bounds.is_small(index) => Some(index),
            _ => None,
        };
        if let Some(index) = small_index
            && let Some(operand) = self.within_reach(start, address.base)
        {
            return Some(MemoryOperand {
                index,
                scale,
                ..operand
            });
        }

        let operand = address.operand(own, &mut |load| self.put(&load));
        let on_stack = address.base == Holder::Register(own.stack) && !address.in_fs;
        // An index that is a constant may be the real base.
        let is_offset = small_index.is_some() && index.as_absolute().is_none();
        if (address.index == Holder::NONE || is_offset)
            && (is_field(address) || (on_stack && offset.is_some()))
        {
            self.check(operand.base);
            return Some(operand);
        }
        address.complete(operand, own, &mut |sum| self.put(&sum));
        self.check(own.address);
        Some(at(own.address, 0))
    }
}
