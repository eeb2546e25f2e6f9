//! Translates the instructions that do not branch, by replacing their registers and addresses.
//!
//! Each original runs in its own encoding, as one access. What comes before it changes only the
//! trace's own registers, and what comes after it cannot fault.

use iced_x86::{
    Code, CpuidFeature, Instruction, InstructionInfoFactory, InstructionInfoOptions, MemoryOperand,
    Mnemonic, OpAccess, OpKind, Register,
};
use underpass_abi::sys::{UP_ADDRESS_BITS, UP_EXIT_FAULT, UP_MIN_DISPLACEMENT};

use crate::assembler::{Assembler, Emitted, Inexpressible, at};
use crate::step::has_memory;

/// With a larger displacement, the base may be a negative index into a table at that address.
const MAX_FIELD_OFFSET: i64 = 0x1_0000;
const MAX_SP_DELTA: i64 = 0x4_0000;

fn fits(displacement: i64) -> bool {
    (UP_MIN_DISPLACEMENT.into()..=i32::MAX.into()).contains(&displacement)
}

fn is_high_byte(register: Register) -> bool {
    (Register::AH..=Register::BH).contains(&register)
}

/// The part of `full` that is as wide as `like`.
fn resized(full: Register, like: Register) -> Register {
    let number = full.number() as u32;
    match like.size() {
        1 if number < 4 => Register::AL + number,
        1 => Register::SPL + (number - 4),
        2 => Register::AX + number,
        4 => Register::EAX + number,
        _ => full,
    }
}

fn set_memory(instruction: &mut Instruction, memory: MemoryOperand) {
    instruction.set_segment_prefix(Register::None);
    instruction.set_memory_base(memory.base);
    instruction.set_memory_index(memory.index);
    instruction.set_memory_index_scale(memory.scale);
    instruction.set_memory_displacement64(memory.displacement as u64);
    instruction.set_memory_displ_size(match memory.base {
        Register::None => 8,
        // Without a displacement this one's x87 opcode could be 0, which stands for none.
        _ if instruction.code() == Code::Fadd_m32fp => 1,
        _ => (memory.displacement != 0).into(),
    });
}

fn can_fault(instruction: &Instruction) -> bool {
    use CpuidFeature::*;
    let always_present =
        |feature| matches!(feature, &(INTEL8086 | INTEL186 | INTEL386 | X64 | CMOV));
    (has_memory(instruction) && instruction.mnemonic() != Mnemonic::Lea)
        || matches!(
            instruction.mnemonic(),
            Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Wait
        )
        || matches!(instruction.mnemonic(), Mnemonic::Lahf | Mnemonic::Sahf)
        || !instruction.cpuid_features().iter().all(always_present)
}

/// A user's register that one of the trace's own stands in for during an instruction.
struct StandIn {
    user: Register,
    own: Register,
    written: bool,
}

impl Assembler {
    /// The real register that holds the value of the user's `register`: `spare`, if need be.
    pub fn read(&mut self, register: Register, spare: Register) -> Register {
        match self.own.spill_slot(register) {
            Some(slot) => self.load(spare, slot),
            None if register != Register::RSP => return register,
            None => self.lea(spare, at(self.own.stack, self.state.sp_delta.into())),
        }
        spare
    }

    /// The user's address, without its segment, in real registers. Uses `address` and `value`.
    fn effective_address(&mut self, instruction: &Instruction) -> Emitted<MemoryOperand> {
        let mut displacement = instruction.memory_displacement64() as i64;
        let base = match instruction.memory_base() {
            Register::RSP => {
                displacement += i64::from(self.state.sp_delta);
                self.own.stack
            }
            Register::RIP => {
                self.load_constant(self.own.address, displacement as u64);
                displacement = 0;
                self.own.address
            }
            base => self.read(base, self.own.address),
        };
        i32::try_from(displacement).map_err(|_| Inexpressible)?;
        let mut memory = at(base, displacement);
        memory.index = self.read(instruction.memory_index(), self.own.value);
        memory.scale = instruction.memory_index_scale();
        if base == Register::None {
            memory.displ_size = 8;
        }
        Ok(memory)
    }

    fn constant_address(&mut self, address: u64) -> Emitted<MemoryOperand> {
        if address >> UP_ADDRESS_BITS != 0 {
            return Err(Inexpressible);
        }
        if address <= i32::MAX as u64 {
            return Ok(MemoryOperand::with_displ(address, 8));
        }
        let distance = self
            .state
            .constant
            .map(|known| address.wrapping_sub(known) as i64);
        let usable =
            distance.filter(|&distance| fits(distance) && self.is_masked(self.own.address));
        if usable.is_none() {
            self.load_constant(self.own.address, address);
        }
        Ok(at(self.own.address, usable.unwrap_or(0)))
    }

    /// An operand that the verifier accepts, for the same memory. Leaves `value` free.
    fn guarded_address(&mut self, instruction: &Instruction) -> Emitted<MemoryOperand> {
        let (address, value) = (self.own.address, self.own.value);
        let in_fs = instruction.segment_prefix() == Register::FS;
        let displacement = instruction.memory_displacement64();
        let indexed = instruction.memory_index() != Register::None;
        match (instruction.memory_base(), indexed, in_fs) {
            (Register::None | Register::RIP, false, false) => {
                return self.constant_address(displacement);
            }
            (Register::None, false, true) if fits(displacement as i64) => {
                self.load_fs_base(address);
                return Ok(at(address, displacement as i64));
            }
            _ => {}
        }

        let mut memory = self.effective_address(instruction)?;
        let on_stack = memory.base == self.own.stack && fits(memory.displacement);
        let is_field = on_stack || memory.displacement.abs() < MAX_FIELD_OFFSET;
        if !indexed && !in_fs && is_field {
            self.mask(memory.base);
            return Ok(memory);
        }
        if in_fs {
            if indexed {
                self.lea(address, memory);
                memory = at(address, 0);
            }
            self.load_fs_base(value);
            memory.index = value;
            memory.scale = 1;
        }
        self.lea(address, memory);
        self.mask(address);
        Ok(at(address, 0))
    }

    /// Loads the 64-bit memory operand of `instruction` into one of the trace's registers.
    pub fn load_operand(&mut self, to: Register, instruction: &Instruction) -> Emitted {
        let memory = self.guarded_address(instruction)?;
        self.point(UP_EXIT_FAULT);
        self.emit(Instruction::with2(Code::Mov_r64_rm64, to, memory)?)
    }

    /// The guarded address `offset` bytes from the user's stack pointer.
    pub fn stack_address(&mut self, offset: i64) -> MemoryOperand {
        self.mask(self.own.stack);
        self.point(UP_EXIT_FAULT);
        at(self.own.stack, i64::from(self.state.sp_delta) + offset)
    }

    pub fn move_stack_pointer(&mut self, distance: i64) {
        let delta = i64::from(self.state.sp_delta) + distance;
        if delta.abs() < MAX_SP_DELTA {
            self.state.sp_delta = delta as i32;
        } else {
            self.set_sp_delta(0);
            self.lea(self.own.stack, at(self.own.stack, distance));
        }
    }

    pub fn push_constant(&mut self, value: u64) -> Emitted {
        let top = self.stack_address(-8);
        if let Ok(small) = i32::try_from(value as i64) {
            self.emit(Instruction::with2(Code::Mov_rm64_imm32, top, small)?)?;
        } else {
            self.load_constant(self.own.address, value);
            self.store(top, self.own.address);
        }
        self.move_stack_pointer(-8);
        Ok(())
    }

    pub fn push(&mut self, instruction: &Instruction) -> Emitted {
        let top = self.stack_address(-8);
        let source = match instruction.op0_kind() {
            OpKind::Register => self.read(instruction.op0_register(), self.own.value),
            OpKind::Memory => {
                self.load_operand(self.own.value, instruction)?;
                self.own.value
            }
            _ => return self.push_constant(instruction.immediate(0)),
        };
        self.store(top, source);
        self.move_stack_pointer(-8);
        Ok(())
    }

    pub fn pop(&mut self, to: Register) {
        let top = self.stack_address(0);
        if let Some(slot) = self.own.spill_slot(to) {
            self.load(self.own.value, top);
            self.store(slot, self.own.value);
        } else {
            self.load(to, top);
        }
        self.move_stack_pointer(8);
    }

    pub fn leave(&mut self) {
        self.mask(Register::RBP);
        self.point(UP_EXIT_FAULT);
        self.load(self.own.value, at(Register::RBP, 0));
        self.copy(self.own.stack, Register::RBP);
        self.copy(Register::RBP, self.own.value);
        self.state.sp_delta = 8;
    }

    pub fn string(&mut self, instruction: &Instruction) -> Emitted {
        for kind in instruction.op_kinds() {
            match kind {
                OpKind::MemorySegRSI => self.mask(Register::RSI),
                OpKind::MemoryESRDI => self.mask(Register::RDI),
                _ => {}
            }
        }
        if instruction.has_rep_prefix() || instruction.has_repne_prefix() {
            self.mask(Register::RCX);
            self.spend(0, Register::RCX);
        }
        self.point(UP_EXIT_FAULT);
        self.emit(*instruction)
    }

    /// Handles the common forms that need less than the general way. Returns whether it did.
    fn shortcut(&mut self, instruction: &Instruction) -> Emitted<bool> {
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        match instruction.code() {
            Code::Add_rm64_imm8
            | Code::Add_rm64_imm32
            | Code::Sub_rm64_imm8
            | Code::Sub_rm64_imm32
                if to == Register::RSP && instruction.immediate(1) as i64 > i32::MIN.into() =>
            {
                // On a copy, for the flags alone.
                let mut on_copy = *instruction;
                on_copy.set_op0_register(self.read(Register::RSP, self.own.value));
                self.emit(on_copy)?;
                let amount = instruction.immediate(1) as i64;
                let adds = instruction.mnemonic() == Mnemonic::Add;
                self.move_stack_pointer(if adds { amount } else { -amount });
            }
            Code::Mov_rm64_r64 | Code::Mov_r64_rm64 if !has_memory(instruction) => {
                let real = if to == Register::RSP {
                    self.own.stack
                } else {
                    to
                };
                let slot = self.own.spill_slot(to);
                let source = self.read(from, slot.map_or(real, |_| self.own.value));
                match slot {
                    Some(slot) => self.store(slot, source),
                    None if source != real => self.copy(real, source),
                    None => {}
                }
                if to == Register::RSP {
                    self.state.sp_delta = 0;
                }
            }
            Code::Lea_r64_m if instruction.is_ip_rel_memory_operand() => {
                let address = instruction.ip_rel_memory_address();
                self.plain(&Instruction::with2(Code::Mov_r64_imm64, to, address)?)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn plain(&mut self, original: &Instruction) -> Emitted {
        if self.shortcut(original)? {
            return Ok(());
        }
        let mut instruction = *original;
        let registers = || {
            (0..original.op_count())
                .filter(|&operand| original.op_kind(operand) == OpKind::Register)
                .map(|operand| (operand, original.op_register(operand)))
                .filter(|(_, register)| register.is_gpr())
        };
        if registers().any(|(_, register)| register.full_register() == Register::RSP) {
            self.set_sp_delta(0);
        }

        let mut spares = vec![self.own.address, self.own.value];
        let mut needs_rex = false;
        if has_memory(original) {
            let memory = match original.mnemonic() {
                Mnemonic::Lea => self.effective_address(original)?,
                _ => self.guarded_address(original)?,
            };
            set_memory(&mut instruction, memory);
            // A whole-register lea reads its address before it writes, so it may reuse a register.
            if !matches!(original.code(), Code::Lea_r64_m | Code::Lea_r32_m) {
                spares.retain(|spare| ![memory.base, memory.index].contains(spare));
            }
            needs_rex = memory.base >= Register::R8;
        }

        let mut stand_ins: Vec<StandIn> = Vec::new();
        for (operand, register) in registers() {
            let full = register.full_register();
            let user = if is_high_byte(register) {
                register
            } else {
                full
            };
            let own = if full == Register::RSP {
                self.own.stack
            } else if self.own.spill_slot(full).is_some() || (is_high_byte(register) && needs_rex) {
                self.stand_in(original, operand, user, &mut stand_ins, &mut spares)?
            } else {
                continue;
            };
            instruction.set_op_register(operand, resized(own, register));
        }

        if can_fault(original) {
            self.point(UP_EXIT_FAULT);
        }
        instruction.set_segment_prefix(Register::None);
        self.emit(instruction)?;
        for stand_in in stand_ins.iter().filter(|stand_in| stand_in.written) {
            self.write_back(stand_in)?;
        }
        Ok(())
    }

    fn stand_in(
        &mut self,
        original: &Instruction,
        operand: u32,
        user: Register,
        stand_ins: &mut Vec<StandIn>,
        spares: &mut Vec<Register>,
    ) -> Emitted<Register> {
        let options =
            InstructionInfoOptions::NO_MEMORY_USAGE | InstructionInfoOptions::NO_REGISTER_USAGE;
        let access = InstructionInfoFactory::new()
            .info_options(original, options)
            .op_access(operand);
        let written = !matches!(access, OpAccess::Read | OpAccess::CondRead);
        if let Some(earlier) = stand_ins.iter_mut().find(|earlier| earlier.user == user) {
            earlier.written |= written;
            return Ok(earlier.own);
        }

        let own = spares.pop().ok_or(Inexpressible)?;
        let only_written = operand == 0
            && original.op0_register().size() >= 4
            && original.op1_register().full_register() != user
            && matches!(
                original.mnemonic(),
                Mnemonic::Mov
                    | Mnemonic::Movzx
                    | Mnemonic::Movsx
                    | Mnemonic::Movsxd
                    | Mnemonic::Lea
            );
        if is_high_byte(user) {
            self.rotate_right(own, user.full_register(), 8);
        } else if !only_written {
            self.read(user, own);
        }
        stand_ins.push(StandIn { user, own, written });
        Ok(own)
    }

    fn write_back(&mut self, stand_in: &StandIn) -> Emitted {
        let StandIn { user, own, .. } = *stand_in;
        if let Some(slot) = self.own.spill_slot(user) {
            self.store(slot, own);
            return Ok(());
        }
        let full = user.full_register();
        self.rotate_right(full, full, 8);
        self.emit(Instruction::with2(
            Code::Mov_r8_rm8,
            resized(full, user),
            resized(own, user),
        )?)?;
        self.rotate_right(full, full, 56);
        Ok(())
    }
}
