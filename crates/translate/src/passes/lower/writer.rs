//! Writes the lowered operations, and a snapshot before each that can end the trace.

use iced_x86::{Instruction, Register};

use crate::context::Place;
use crate::ir::{Address, Body, Holder, Input, Machine, Op, Snapshot, Source};
use crate::registers::{Borrowed, at};
use crate::relocation::Absolute;

pub(super) struct Writer<'a> {
    pub body: &'a mut Body,
    pub input: &'a Input<'a>,
    pub own: Borrowed,
    /// The user's stack pointer is `Borrowed::stack` plus this.
    pub sp_delta: i32,
    place: Place,
    x87_opcode: u16,
    /// The snapshot that is in force.
    described: Option<Snapshot>,
    in_bundle: bool,
}

impl<'a> Writer<'a> {
    pub fn new(body: &'a mut Body, input: &'a Input<'a>) -> Self {
        Self {
            body,
            input,
            own: input.own,
            sp_delta: 0,
            place: input.profile.entry(),
            x87_opcode: 0,
            described: None,
            in_bundle: false,
        }
    }

    pub fn go_to(&mut self, place: Place, x87_opcode: u16) {
        (self.place, self.x87_opcode, self.in_bundle) = (place, x87_opcode, false);
    }

    /// Makes sure that the snapshot in force is of the present state.
    pub fn describe(&mut self) {
        let snapshot = Snapshot {
            sp_delta: self.sp_delta,
            x87_opcode: self.x87_opcode,
            ..Snapshot::at(self.place)
        };
        if self.described.replace(snapshot) != Some(snapshot) {
            self.body.ops.push(Op::Snapshot(snapshot));
        }
    }

    /// Writes an operation that is no instruction, and that cannot end the trace.
    #[inline(always)]
    pub fn mark(&mut self, op: Op) {
        self.body.ops.push(op);
        self.in_bundle = false;
    }

    /// The same for one that can.
    #[inline(always)]
    pub fn guard(&mut self, op: Op) {
        self.describe();
        self.mark(op);
    }

    pub fn label(&mut self, op: Op) {
        self.mark(op);
        self.described = None;
    }

    /// Writes an instruction, in one bundle with those straight before it.
    #[inline(always)]
    pub fn put(&mut self, machine: Machine) {
        if machine.faults {
            self.describe();
        }
        let bundled = std::mem::replace(&mut self.in_bundle, true);
        self.body
            .ops
            .push(Op::Machine(Machine { bundled, ..machine }));
    }

    /// A node's instruction as it stands.
    pub fn original(&self, number: u32) -> Machine {
        let step = &self.input.node(number).step;
        Machine {
            source: match step.verbatim {
                true => Source::Copied(number as u16),
                false => Source::Assembled,
            },
            written: step.written,
            effect: step.effect,
            faults: step.faults,
            awaits_address: step.accesses,
            ..Machine::of(step.instruction)
        }
    }

    /// Moves the stack register, so that the same user stack pointer is at `delta` from it.
    pub fn set_sp_delta(&mut self, delta: i32) {
        let distance = i64::from(self.sp_delta) - i64::from(delta);
        if distance != 0 {
            self.in_bundle = false;
            self.put(Machine::lea(self.own.stack, at(self.own.stack, distance)));
            (self.sp_delta, self.in_bundle) = (delta, false);
        }
    }

    /// The real register that holds the value of the user's `register`: `spare`, if need be.
    pub fn read(&mut self, register: Register, spare: Register) -> Register {
        if register == Register::RSP {
            self.put(Machine::lea(
                spare,
                at(self.own.stack, self.sp_delta.into()),
            ));
            return spare;
        }
        Holder::of(register, self.own).read(spare, &mut |load| self.put(load))
    }

    /// `address`, which is worked out from the address of the present instruction.
    pub fn relative(&self, address: u64) -> Absolute {
        self.input.objects.absolute(address, self.place.ip)
    }

    /// The memory operand of `instruction`, unless its distance from the stack is too large.
    pub fn address(&self, instruction: &Instruction) -> Option<Address> {
        let mut displacement = Absolute::fixed(instruction.memory_displacement64());
        let base = match instruction.memory_base() {
            Register::RIP => {
                displacement = self.relative(displacement.address);
                Holder::NONE
            }
            Register::RSP => {
                displacement.address = displacement.address.wrapping_add(self.sp_delta as u64);
                displacement.as_immediate()?;
                Holder::Register(self.own.stack)
            }
            base => Holder::of(base, self.own),
        };
        Some(Address {
            base,
            index: Holder::of(instruction.memory_index(), self.own),
            scale: instruction.memory_index_scale(),
            displacement,
            in_fs: instruction.segment_prefix() == Register::FS,
        })
    }

    /// Names the memory operand of `instruction` as that of the next access.
    pub fn access(&mut self, instruction: &Instruction) -> Option<()> {
        let address = self.address(instruction)?;
        self.guard(Op::Address(address));
        Some(())
    }

    /// Loads the 64 bits that [`Self::access`] named.
    pub fn load_accessed(&mut self, to: Register) {
        self.put(Machine {
            awaits_address: true,
            ..Machine::load(to, at(self.own.address, 0))
        });
    }
}
