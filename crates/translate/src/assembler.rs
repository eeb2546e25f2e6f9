//! Writes a trace's bytes and guard sequences, and tracks what the verifier will know about them.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use underpass_abi::sys::*;

use crate::profile::Place;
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
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    /// The verifier's `masked` and `depth`.
    pub masked: u16,
    pub depth: u32,
    /// The user's stack pointer is `Borrowed::stack` plus this. Pushes and pops only change it, so
    /// one mask serves every access to the stack.
    pub sp_delta: i32,
    /// The value of `Borrowed::address`, if it is known.
    pub constant: Option<u64>,
}

impl State {
    /// Both must have the same `sp_delta`.
    pub fn merge(self, other: Self) -> Self {
        Self {
            masked: self.masked & other.masked,
            depth: self.depth.max(other.depth),
            sp_delta: self.sp_delta,
            constant: self.constant.filter(|_| self.constant == other.constant),
        }
    }
}

/// The trace's own registers. The user's values of them live in the spill slots.
#[derive(Clone, Copy)]
pub(crate) struct Borrowed {
    pub stack: Register,
    pub address: Register,
    pub value: Register,
}

impl Borrowed {
    pub fn all(self) -> [Register; 3] {
        [self.stack, self.address, self.value]
    }

    /// The slot that holds the user's `register`, if that is borrowed.
    pub fn spill_slot(self, register: Register) -> Option<MemoryOperand> {
        let position = self.all().iter().position(|&own| own == register)?;
        Some(slot(UP_SLOT_SPILL + 8 * position as u32))
    }
}

pub(crate) fn at(base: Register, displacement: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, displacement)
}

pub(crate) fn slot(offset: u32) -> MemoryOperand {
    at(Register::RSP, offset.into())
}

fn bit(register: Register) -> u16 {
    1 << register.number()
}

pub(crate) struct Checkpoint {
    code: usize,
    points: usize,
    state: State,
}

pub(crate) struct Assembler {
    pub trace: Trace,
    pub state: State,
    pub own: Borrowed,
    /// Where the program goes on if the code now being written faults.
    pub place: Place,
    pub x87_opcode: u16,
    masks: Masks,
    encoder: Encoder,
}

impl Assembler {
    /// The instructions in a spend.
    pub const SPEND_LENGTH: u32 = 5;

    pub fn new(own: Borrowed, place: Place, masks: Masks) -> Self {
        Self {
            trace: Trace {
                code: Vec::new(),
                epilogue: 0,
                points: Vec::new(),
                places: Vec::new(),
                origins: Vec::new(),
            },
            state: State::default(),
            own,
            place,
            x87_opcode: 0,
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
            state: self.state,
        }
    }

    pub fn roll_back(&mut self, to: Checkpoint) {
        self.trace.code.truncate(to.code);
        self.trace.points.truncate(to.points);
        self.trace.places.truncate(to.points);
        self.state = to.state;
    }

    pub fn emit(&mut self, instruction: Instruction) -> Emitted {
        let start = self.trace.code.len();
        self.encoder
            .set_buffer(std::mem::take(&mut self.trace.code));
        let encoded = self.encoder.encode(&instruction, 0);
        self.trace.code = self.encoder.take_buffer();
        encoded?;
        let listed = underpass_verifier::decode(&self.trace.code[start..]).ok_or(Inexpressible)?;

        let stays_masked = match instruction.code() {
            Code::Mov_r64_rm64 => self.is_masked(instruction.op1_register()),
            Code::Mov_r64_imm64 => instruction.immediate64() >> UP_ADDRESS_BITS == 0,
            Code::Mov_r32_imm32 => true,
            _ => false,
        };
        self.state.masked &= !listed.written;
        if stays_masked {
            self.state.masked |= listed.written;
        }
        if listed.written & bit(self.own.address) != 0 {
            self.state.constant = None;
        }
        self.state.depth += 1;
        Ok(())
    }

    /// For our own instructions, whose operands always fit.
    fn put(&mut self, instruction: Result<Instruction, IcedError>) {
        let emitted = instruction
            .map_err(Into::into)
            .and_then(|own| self.emit(own));
        emitted.expect("guard sequences are on the allow list");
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
        self.put(match u32::try_from(value) {
            Ok(small) => Instruction::with2(Code::Mov_r32_imm32, to.full_register32(), small),
            Err(_) => Instruction::with2(Code::Mov_r64_imm64, to, value),
        });
        if to == self.own.address {
            self.state.constant = Some(value);
        }
    }

    pub fn load_fs_base(&mut self, to: Register) {
        self.load(to, slot(UP_SLOT_FS));
        self.state.masked |= bit(to);
    }

    pub fn is_masked(&self, register: Register) -> bool {
        register.is_gpr64() && self.state.masked & bit(register) != 0
    }

    /// Faults unless `register` is below 2^47. Uses `Borrowed::value`.
    fn probe(&mut self, register: Register) {
        let high = self.own.value;
        let probe = at(high, UP_PROBE_DISPLACEMENT.into());
        self.put(Instruction::with3(
            Code::VEX_Pext_r64_r64_rm64,
            high,
            register,
            slot(UP_SLOT_HIGH),
        ));
        self.put(Instruction::with2(
            Code::Movzx_r32_rm8,
            high.full_register32(),
            probe,
        ));
    }

    /// Makes `register` fit to be a base. The probe has ended the trace if the mask would change
    /// the value, so the mask only matters to speculation, and can be applied in place.
    pub fn mask(&mut self, register: Register) {
        if !self.is_masked(register) && self.masks != Masks::None {
            self.point(UP_EXIT_FAULT);
            self.probe(register);
            let low = slot(UP_SLOT_LOW);
            self.put(Instruction::with3(
                Code::VEX_Pext_r64_r64_rm64,
                register,
                register,
                low,
            ));
            self.state.masked |= bit(register);
        }
    }

    /// Charges `amount`, and `count` more unless that is `Register::None`.
    pub fn spend(&mut self, amount: u32, count: Register) {
        let budget = self.own.value;
        self.point(UP_EXIT_BUDGET);
        self.load(budget, slot(UP_SLOT_BUDGET));
        let mut sum = at(budget, amount.into());
        sum.index = count;
        self.lea(budget, sum);
        self.store(slot(UP_SLOT_BUDGET), budget);
        if self.masks != Masks::None {
            self.probe(budget);
        }
        self.state.depth = self.state.depth.saturating_sub(amount);
    }

    /// Opens the trace by naming the borrowed registers whose user values need no saving.
    pub fn declare_free(&mut self, free: impl Iterator<Item = Register>) {
        let mask = |register| (bit(register) >> 8) as u8;
        let masks = [free.map(mask).sum(), mask(self.own.stack), 0, 0];
        self.trace.code.extend(UP_BORROW_OPCODE.to_le_bytes());
        self.trace.code.extend(masks);
        self.state.depth += 1;
    }

    /// Makes the verifier forget all masks but that of the stack.
    pub fn open_loop(&mut self) {
        self.state.masked &= bit(self.own.stack);
        self.state.constant = None;
        self.put(Instruction::with1(
            Code::Nop_rm32,
            at(Register::RAX, self.state.masked.into()),
        ));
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
        let point = up_point {
            ip: self.place.ip,
            offset: self.offset(),
            sp_delta: self.state.sp_delta,
            ask_at: 0,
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
        let number = self.point(kind);
        self.put(Instruction::with2(
            Code::Mov_rm32_imm32,
            slot(UP_SLOT_EXIT),
            number,
        ));
    }

    /// Writes a jump with a 32-bit distance, and returns its end, for `aim`.
    pub fn jump(&mut self, code: Code) -> u32 {
        self.put(Instruction::with_branch(code, 0));
        self.offset()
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
