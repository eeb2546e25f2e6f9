//! Writes a trace's bytes and points, and tracks what is known at each position.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Mnemonic, Register};
use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_verifier::sys::{up_bounds, up_insn};

use crate::flags::{Effect, Flags, Recipe};
use crate::outlook::Prospect;
use crate::profile::Place;
use crate::step::has_memory;
use crate::values::{Unknowns, Value, Values};
use crate::{Masks, Trace};

/// This instruction cannot be expressed within the sandbox, so the trace ends before it.
#[derive(Debug)]
pub(crate) struct Inexpressible;

impl From<IcedError> for Inexpressible {
    fn from(_: IcedError) -> Self {
        Self
    }
}

pub(crate) type Emitted<T = ()> = Result<T, Inexpressible>;

/// What holds at the current position.
#[derive(Clone, Debug)]
pub(crate) struct State {
    /// What the verifier knows.
    pub bounds: up_bounds,
    pub depth: u32,
    /// The user's stack pointer is `Borrowed::stack` plus this. Pushes and pops only change it, so
    /// one mask serves every access to the stack.
    pub sp_delta: i32,
    pub values: Values,
    pub flags: Flags,
}

/// An exit that is seldom taken, and so is written after all else.
pub(crate) struct ColdExit {
    pub jump: u32,
    pub place: Place,
    pub sp_delta: i32,
    pub kind: u32,
    /// Makes the user's flags, if a guard has changed them.
    pub recipe: Option<Recipe>,
    pub chore: Option<Chore>,
}

/// What a cold exit has to do, apart from making the flags.
#[derive(Clone, Copy)]
pub(crate) enum Chore {
    /// Report the target of an indirect branch, which is in this register.
    Report(Register),
    /// The same, and take %rcx back from `Borrowed::value`.
    ReportWithRcx(Register),
    /// The same for a target that is still in memory.
    ReportFrom(MemoryOperand),
}

/// The trace's own registers. The user's values of them live in the spill slots.
#[derive(Clone, Copy)]
pub(crate) struct Borrowed {
    pub stack: Register,
    pub address: Register,
    pub value: Register,
    /// Holds the mask, or is `Register::None` where reading its slot each time costs less.
    pub limit: Register,
}

impl Borrowed {
    pub fn all(self) -> impl Iterator<Item = Register> {
        let all = [self.stack, self.address, self.value, self.limit];
        all.into_iter().filter(|&own| own != Register::None)
    }

    pub fn set(self) -> u16 {
        self.all().map(bit).sum()
    }

    /// The slot that holds the user's `register`, if that is borrowed.
    pub fn spill_slot(self, register: Register) -> Option<MemoryOperand> {
        let position = self.all().position(|own| own == register)?;
        Some(slot(UP_SLOT_SPILL + 8 * position as u32))
    }
}

pub(crate) fn at(base: Register, displacement: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, displacement)
}

pub(crate) fn slot(offset: u32) -> MemoryOperand {
    at(Register::RSP, offset.into())
}

/// A general register of any size, as a member of a set.
pub(crate) fn bit(register: Register) -> u16 {
    1 << register.full_register().number()
}

pub(crate) fn general(number: u32) -> Register {
    Register::RAX + number
}

fn accesses_user_memory(own: &Instruction) -> bool {
    has_memory(own)
        && own.memory_base() != Register::RSP
        && !matches!(own.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
}

pub(crate) struct Checkpoint {
    code: usize,
    points: usize,
    cold_exits: usize,
    sp_delta: i32,
    flags: Flags,
}

pub(crate) struct Assembler {
    pub trace: Trace,
    pub state: State,
    pub own: Borrowed,
    /// Where the program goes on if the code now being written faults.
    pub place: Place,
    pub x87_opcode: u16,
    pub prospect: Prospect,
    pub masks: Masks,
    pub unknowns: Unknowns,
    pub cold_exits: Vec<ColdExit>,
    /// Numbers the recipes that a fault has to run. A point holds the number until they are placed.
    pub landings: FxHashMap<Recipe, u32>,
    encoder: Encoder,
}

impl Assembler {
    pub fn new(own: Borrowed, place: Place, masks: Masks) -> Self {
        let mut unknowns = Unknowns::default();
        Self {
            trace: Trace {
                code: Vec::new(),
                epilogue: 0,
                points: Vec::new(),
                places: Vec::new(),
                origins: Vec::new(),
            },
            state: State {
                bounds: up_bounds::default(),
                depth: 0,
                sp_delta: 0,
                values: Values::unknown(&mut unknowns),
                flags: Flags::default(),
            },
            unknowns,
            cold_exits: Vec::new(),
            own,
            place,
            x87_opcode: 0,
            prospect: Prospect::default(),
            landings: FxHashMap::default(),
            masks,
            encoder: Encoder::new(64),
        }
    }

    pub fn offset(&self) -> u32 {
        self.trace.code.len() as u32
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            code: self.trace.code.len(),
            points: self.trace.points.len(),
            cold_exits: self.cold_exits.len(),
            sp_delta: self.state.sp_delta,
            flags: self.state.flags,
        }
    }

    /// Only an exit may follow, since the rest of the state stays as it is.
    pub fn roll_back(&mut self, to: Checkpoint) {
        self.trace.code.truncate(to.code);
        self.trace.points.truncate(to.points);
        self.trace.places.truncate(to.points);
        self.cold_exits.truncate(to.cold_exits);
        self.state.sp_delta = to.sp_delta;
        self.state.flags = to.flags;
    }

    /// Writes an instruction, and takes no heed of the flags or of faults.
    fn write(&mut self, instruction: &Instruction) -> Emitted<up_insn> {
        let start = self.trace.code.len();
        self.encoder
            .set_buffer(std::mem::take(&mut self.trace.code));
        let encoded = self.encoder.encode(instruction, 0);
        self.trace.code = self.encoder.take_buffer();
        encoded?;
        let listed = underpass_verifier::decode(&self.trace.code[start..]).ok_or(Inexpressible)?;

        let state = &mut self.state;
        state.bounds.apply(&listed);
        state.depth += 1;
        state
            .values
            .apply(instruction, listed.written, &mut self.unknowns);
        Ok(listed)
    }

    /// Writes an instruction that has the user's effect on the flags. The registers that it writes
    /// must have been released.
    pub fn emit(&mut self, instruction: &Instruction, faults: bool) -> Emitted {
        let effect = Effect::of(instruction);
        if matches!(effect, Effect::Reads | Effect::Updates) {
            self.settle_flags();
        }
        if faults {
            self.point(UP_EXIT_FAULT);
        }
        let written = self.write(instruction)?.written;
        let (own, flags) = (self.own, &mut self.state.flags);
        if !effect.changes() {
            flags.clobber(written, own);
        } else if self.masks != Masks::Naive {
            *flags = Flags::after(instruction, own);
        }
        Ok(())
    }

    /// For our own instructions, whose operands always fit, and which write at most their first.
    pub fn put(&mut self, instruction: Result<Instruction, IcedError>) {
        let emitted = instruction.map_err(Into::into).and_then(|own| {
            if own.op0_register().is_gpr() {
                self.release(bit(own.op0_register()));
            }
            self.emit(&own, accesses_user_memory(&own))
        });
        emitted.expect("our own instructions are on the allow list");
    }

    /// For our own instructions, where the caller sees to the flags.
    pub fn put_as_is(&mut self, instruction: Result<Instruction, IcedError>) {
        let written = instruction
            .map_err(Into::into)
            .and_then(|own| self.write(&own));
        written.expect("guard sequences are on the allow list");
    }

    /// For a guard's instruction that changes the flags, which need a recipe.
    pub fn put_over_flags(&mut self, instruction: Result<Instruction, IcedError>) {
        debug_assert!(self.state.flags.recipe.is_some());
        if instruction.as_ref().is_ok_and(accesses_user_memory) {
            self.point(UP_EXIT_FAULT);
        }
        self.put_as_is(instruction);
        self.state.flags.stale = true;
    }

    /// Widens `into` to cover the present state, which has the same `sp_delta`.
    pub fn merge_into(&mut self, into: &mut State) {
        into.bounds.masked &= self.state.bounds.masked;
        into.bounds.small &= self.state.bounds.small;
        into.depth = into.depth.max(self.state.depth);
        into.values.merge(&self.state.values, &mut self.unknowns);
        into.flags.merge(&self.state.flags);
    }

    pub fn forget_values(&mut self) {
        self.state.values = Values::unknown(&mut self.unknowns);
        self.state.flags = Flags::default();
    }

    /// Loads a slot, unless the register has its value already.
    pub fn load_slot(&mut self, to: Register, slot: MemoryOperand) {
        if self.state.values.of(to) != self.state.values.in_slot(slot) {
            self.load(to, slot);
        }
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        self.put(Instruction::with2(Code::Mov_r64_rm64, to, from));
    }

    pub fn load(&mut self, to: Register, from: MemoryOperand) {
        self.put(Instruction::with2(Code::Mov_r64_rm64, to, from));
    }

    pub fn store(&mut self, to: MemoryOperand, from: Register) {
        self.put(Instruction::with2(Code::Mov_rm64_r64, to, from));
    }

    pub fn lea(&mut self, to: Register, address: MemoryOperand) {
        self.put(Instruction::with2(Code::Lea_r64_m, to, address));
    }

    pub fn rotate_right(&mut self, to: Register, from: Register, bits: u32) {
        self.put(Instruction::with3(
            Code::VEX_Rorx_r64_rm64_imm8,
            to,
            from,
            bits,
        ));
    }

    pub fn load_constant(&mut self, to: Register, value: u64) {
        if self.state.values.of(to) == Value::constant(value) && self.is_masked(to) {
            return;
        }
        self.put(match u32::try_from(value) {
            Ok(small) => Instruction::with2(Code::Mov_r32_imm32, to.full_register32(), small),
            Err(_) => Instruction::with2(Code::Mov_r64_imm64, to, value),
        });
    }

    /// Opens the trace by naming the borrowed registers whose user values need no saving.
    pub fn declare_free(&mut self, free: impl Iterator<Item = Register>) {
        let mask = |register| (bit(register) >> 8) as u8;
        let masks = [free.map(mask).sum(), mask(self.own.stack), 0, 0];
        self.trace.code.extend(UP_BORROW_OPCODE.to_le_bytes());
        self.trace.code.extend(masks);
        self.state.depth += 1;
    }

    /// Moves the stack register, so that the same user stack pointer is at `delta` from it.
    pub fn set_sp_delta(&mut self, delta: i32) {
        let distance = i64::from(self.state.sp_delta) - i64::from(delta);
        if distance != 0 {
            self.lea(self.own.stack, at(self.own.stack, distance));
            self.state.sp_delta = delta;
        }
    }

    /// From here on, the trace ends at `self.place`. Returns the value that names this point.
    pub fn point(&mut self, kind: u32) -> u32 {
        let flags = self.state.flags;
        debug_assert!(!flags.are_lost());
        let fresh = self.landings.len() as u32 + 1;
        let landing = flags.pending();
        let point = up_point {
            ip: self.place.ip,
            offset: self.offset(),
            sp_delta: self.state.sp_delta,
            ask_at: 0,
            landing: landing.map_or(0, |recipe| *self.landings.entry(recipe).or_insert(fresh)),
            reserved: 0,
            kind: kind as u16,
            x87_opcode: self.x87_opcode,
        };
        let trace = &mut self.trace;
        let last = trace.points.last().map(|last| up_point {
            offset: point.offset,
            ..*last
        });
        if last != Some(point) || trace.places.last() != Some(&self.place) {
            trace.points.push(point);
            trace.places.push(self.place);
        }
        trace.points.len() as u32
    }

    pub fn name_exit(&mut self, kind: u32) {
        self.settle_flags();
        let number = self.point(kind);
        self.put(Instruction::with2(
            Code::Mov_rm32_imm32,
            slot(UP_SLOT_EXIT),
            number,
        ));
    }

    /// Writes a jump with a 32-bit distance, on the CPU's flags, and returns its end, for `aim`.
    pub fn jump(&mut self, code: Code) -> u32 {
        self.put_as_is(Instruction::with_branch(code, 0));
        self.offset()
    }

    /// Writes a jump to an exit at `self.place`.
    pub fn exit_later(&mut self, code: Code, kind: u32, chore: Option<Chore>) {
        let jump = self.jump(code);
        self.cold_exits.push(ColdExit {
            jump,
            place: self.place,
            sp_delta: self.state.sp_delta,
            kind,
            recipe: self.state.flags.pending(),
            chore,
        });
    }

    /// Skips the unconditional jump that comes next if %rcx is zero.
    pub fn skip_jump_if_rcx_is_zero(&mut self) {
        self.put(Instruction::with_branch(Code::Jrcxz_rel8_64, 2 + 5));
    }

    pub fn aim(&mut self, jump_end: u32, target: u32) {
        let distance = target.wrapping_sub(jump_end).to_le_bytes();
        self.trace.code[jump_end as usize - 4..][..4].copy_from_slice(&distance);
    }
}
