//! Translates the instructions that do not branch, by replacing their registers and addresses.
//!
//! Each original runs in its own encoding, as one access. What comes before it changes only the
//! trace's own registers, and what comes after it cannot fault.

use iced_x86::{
    Code, CpuidFeature, Instruction, InstructionInfoFactory, InstructionInfoOptions, MemoryOperand,
    Mnemonic, OpAccess, OpKind, Register,
};
use underpass_abi::sys::{UP_ADDRESS_BITS, UP_MIN_DISPLACEMENT, UP_SLOT_FS};

use crate::Masks;
use crate::assembler::{Assembler, Emitted, Inexpressible, at, bit, general, slot};
use crate::flags::{Effect, Input, Recipe, is_plain_shift};
use crate::restore::input_slot;
use crate::step::{Step, has_memory};
use crate::values::Value;

/// With a larger displacement, the base may be a negative index into a table at that address.
pub(crate) const MAX_FIELD_OFFSET: i64 = 0x1_0000;
const MAX_SP_DELTA: i64 = 0x4_0000;

fn fits(displacement: i64) -> bool {
    (UP_MIN_DISPLACEMENT.into()..=i32::MAX.into()).contains(&displacement)
}

pub(crate) fn is_high_byte(register: Register) -> bool {
    (Register::AH..=Register::BH).contains(&register)
}

/// The part of `full` that is as wide as `like`.
pub(crate) fn resized(full: Register, like: Register) -> Register {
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

/// The verifier takes an accumulator that is not encoded to be written, and no other register can
/// stand in for it.
fn with_modrm(code: Code) -> Code {
    use Code::*;
    match code {
        Cmp_AL_imm8 => Cmp_rm8_imm8,
        Cmp_AX_imm16 => Cmp_rm16_imm16,
        Cmp_EAX_imm32 => Cmp_rm32_imm32,
        Cmp_RAX_imm32 => Cmp_rm64_imm32,
        Test_AL_imm8 => Test_rm8_imm8,
        Test_AX_imm16 => Test_rm16_imm16,
        Test_EAX_imm32 => Test_rm32_imm32,
        Test_RAX_imm32 => Test_rm64_imm32,
        Add_EAX_imm32 => Add_rm32_imm32,
        Add_RAX_imm32 => Add_rm64_imm32,
        Sub_EAX_imm32 => Sub_rm32_imm32,
        Sub_RAX_imm32 => Sub_rm64_imm32,
        other => other,
    }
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
            Some(slot) => self.load_slot(spare, slot),
            None if register != Register::RSP => return register,
            None => self.lea(spare, at(self.own.stack, self.state.sp_delta.into())),
        }
        spare
    }

    fn user_value(&self, register: Register) -> Value {
        let values = &self.state.values;
        match self.own.spill_slot(register) {
            Some(slot) => values.in_slot(slot),
            None if register != Register::RSP => values.of(register),
            None => values.of(self.own.stack).plus(self.state.sp_delta.into()),
        }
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

    /// An operand for `address` that needs no new mask, off `likely` if that will do.
    fn within_reach(&self, address: Value, likely: Register) -> Option<MemoryOperand> {
        if let Some(low) = address.as_constant().filter(|&low| low <= i32::MAX as u64) {
            return Some(MemoryOperand::with_displ(low, 8));
        }
        let candidates = [likely].into_iter().chain((0..16).map(general));
        candidates
            .filter(|&base| base != self.own.value && self.is_masked(base))
            .find_map(|base| {
                let distance = address.beyond(self.state.values.of(base))?;
                fits(distance).then(|| at(base, distance))
            })
    }

    /// An operand that the verifier accepts, for the same memory. Leaves `value` free.
    pub fn guarded_address(&mut self, instruction: &Instruction) -> Emitted<MemoryOperand> {
        let (address, value) = (self.own.address, self.own.value);
        let in_fs = instruction.segment_prefix() == Register::FS;
        let displacement = instruction.memory_displacement64() as i64;
        let (index, scale) = (instruction.memory_index(), instruction.memory_index_scale());
        let base = match instruction.memory_base() {
            Register::RIP => Register::None,
            base => base,
        };

        let mut start = self.user_value(base).plus(displacement);
        if in_fs {
            start = self
                .unknowns
                .sum(start, self.state.values.in_slot(slot(UP_SLOT_FS)), 1);
        }
        let whole = self.unknowns.sum(start, self.user_value(index), scale);
        if let Some(memory) = self.within_reach(whole, base) {
            return Ok(memory);
        }
        if let Some(constant) = whole.as_constant() {
            if constant >> UP_ADDRESS_BITS != 0 {
                return Err(Inexpressible);
            }
            self.load_constant(address, constant);
            return Ok(at(address, 0));
        }
        if in_fs && base == Register::None && index == Register::None && fits(displacement) {
            self.load(address, slot(UP_SLOT_FS));
            return Ok(at(address, displacement));
        }
        let small_index = self.is_small(index) && self.own.spill_slot(index).is_none();
        if small_index && let Some(memory) = self.within_reach(start, base) {
            return Ok(MemoryOperand {
                index,
                scale,
                ..memory
            });
        }

        let mut memory = self.effective_address(instruction)?;
        let on_stack = memory.base == self.own.stack && fits(memory.displacement);
        let is_field = on_stack || memory.displacement.abs() < MAX_FIELD_OFFSET;
        // An index that is a constant may be the real base.
        let is_offset = small_index && self.user_value(index).as_constant().is_none();
        if (index == Register::None || is_offset) && base != Register::None && !in_fs && is_field {
            self.mask(memory.base);
            return Ok(memory);
        }
        if in_fs {
            if index != Register::None {
                self.lea(address, memory);
                memory = at(address, 0);
            }
            self.load(value, slot(UP_SLOT_FS));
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
        self.load(to, memory);
        Ok(())
    }

    /// The guarded address `offset` bytes from the user's stack pointer.
    pub fn stack_address(&mut self, offset: i64) -> MemoryOperand {
        self.mask(self.own.stack);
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
            self.put(Instruction::with2(Code::Mov_rm64_imm32, top, small));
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

    pub fn pop(&mut self, to: Register) -> Emitted {
        let top = self.stack_address(0);
        if let Some(slot) = self.own.spill_slot(to) {
            self.load(self.own.value, top);
            self.store(slot, self.own.value);
        } else {
            self.release_last(bit(to));
            let load = Instruction::with2(Code::Mov_r64_rm64, to, top);
            self.emit(&load?, true)?;
        }
        self.move_stack_pointer(8);
        Ok(())
    }

    pub fn leave(&mut self) {
        self.mask(Register::RBP);
        self.release(bit(Register::RBP));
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
            self.forget_recipe();
            self.spend(0, Register::RCX);
        }
        self.forget_recipe();
        self.emit(instruction, true)
    }

    /// Handles the common forms that need less than the general way. Returns whether it did.
    fn shortcut(&mut self, step: &Step) -> Emitted<bool> {
        let instruction = &step.instruction;
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        match instruction.code() {
            Code::Add_rm64_imm8
            | Code::Add_rm64_imm32
            | Code::Sub_rm64_imm8
            | Code::Sub_rm64_imm32
                if to == Register::RSP && instruction.immediate(1) as i64 > i32::MIN.into() =>
            {
                let input = Input::at(self.own.stack, self.state.sp_delta);
                let recipe = Recipe::redo(*instruction, to, input, self.own);
                self.defer_flags(recipe.ok_or(Inexpressible)?);
                let amount = instruction.immediate(1) as i64;
                let adds = instruction.mnemonic() == Mnemonic::Add;
                self.move_stack_pointer(if adds { amount } else { -amount });
            }
            Code::Mov_rm64_r64 | Code::Mov_r64_rm64 if !has_memory(instruction) => {
                self.give_up(step.written);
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
                let instruction = match u32::try_from(address) {
                    Ok(low) => Instruction::with2(Code::Mov_r32_imm32, to.full_register32(), low),
                    Err(_) => Instruction::with2(Code::Mov_r64_imm64, to, address),
                }?;
                self.plain(&Step {
                    instruction,
                    ..*step
                })?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn plain(&mut self, step: &Step) -> Emitted {
        if self.shortcut(step)? {
            return Ok(());
        }
        let original = &step.instruction;
        let mut instruction = *original;
        instruction.set_code(with_modrm(original.code()));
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
        let accesses = has_memory(original) && original.mnemonic() != Mnemonic::Lea;
        let guarded = accesses.then(|| self.guarded_address(original));
        // From here on `value` may be in use, so that the flags cannot be made.
        let effect = Effect::of(original);
        if matches!(effect, Effect::Reads | Effect::Updates) {
            self.settle_flags();
        }
        if registers().any(|(_, register)| is_high_byte(register)) {
            self.release(step.written);
        } else if !effect.changes() {
            self.release_last(step.written);
        }
        if has_memory(original) {
            let memory = guarded.unwrap_or_else(|| self.effective_address(original))?;
            set_memory(&mut instruction, memory);
            // A whole-register lea reads its address before it writes, so it may reuse a register.
            if !matches!(original.code(), Code::Lea_r64_m | Code::Lea_r32_m) {
                spares.retain(|spare| ![memory.base, memory.index].contains(spare));
            }
            needs_rex = memory.base.max(memory.index) >= Register::R8;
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

        instruction.set_segment_prefix(Register::None);
        // With its operand in a register, a comparison can be repeated to make the flags again.
        let compares = matches!(original.mnemonic(), Mnemonic::Cmp | Mnemonic::Test);
        let wanted =
            self.masks == Masks::Shared && self.prospect.after.has_guard(self.state.bounds.masked);
        if compares && has_memory(original) && stand_ins.is_empty() && wanted {
            instruction = self.load_compared(&instruction)?.unwrap_or(instruction);
        }
        if !effect.changes() {
            let changed = stand_ins
                .iter()
                .filter(|stand_in| stand_in.written || step.written & bit(stand_in.user) != 0);
            let changed = changed.fold(0, |set, stand_in| set | bit(stand_in.own));
            let names_stack = registers().any(|(_, user)| user.full_register() == Register::RSP);
            self.release_last(changed | if names_stack { bit(self.own.stack) } else { 0 });
        }
        let shifted = self.save_shifted(&instruction);
        self.emit(&instruction, can_fault(&instruction))?;
        if shifted.is_some() {
            self.state.flags.recipe = shifted;
        }
        for stand_in in stand_ins.iter().filter(|stand_in| stand_in.written) {
            self.write_back(stand_in)?;
        }
        Ok(())
    }

    /// A shift cannot be undone, so its flags need a copy of its operand, if a guard is to follow.
    fn save_shifted(&mut self, shift: &Instruction) -> Option<Recipe> {
        if !is_plain_shift(shift) || self.masks == Masks::Naive {
            return None;
        }
        let operand = shift.op0_register().full_register();
        let masked = self.state.bounds.masked & !bit(operand);
        if !self.prospect.after.has_guard(masked) {
            return None;
        }
        self.store(input_slot(), operand);
        Recipe::redo(*shift, operand, Input::SAVED, self.own)
    }

    /// Loads the memory operand into `value`, and returns the instruction with that in its place.
    fn load_compared(&mut self, instruction: &Instruction) -> Emitted<Option<Instruction>> {
        let operand = u32::from(instruction.op1_kind() == OpKind::Memory);
        if is_high_byte(instruction.op_register(1 - operand)) {
            return Ok(None);
        }
        let (code, loaded, like) = match instruction.memory_size().size() {
            1 => (Code::Movzx_r32_rm8, Register::EAX, Register::AL),
            2 => (Code::Movzx_r32_rm16, Register::EAX, Register::AX),
            4 => (Code::Mov_r32_rm32, Register::EAX, Register::EAX),
            _ => (Code::Mov_r64_rm64, Register::RAX, Register::RAX),
        };
        let mut load = *instruction;
        load.set_code(code);
        load.set_op0_kind(OpKind::Register);
        load.set_op0_register(resized(self.own.value, loaded));
        load.set_op1_kind(OpKind::Memory);
        // The comparison overwrites the flags, so nothing need be released.
        self.emit(&load, true)?;

        let mut in_registers = *instruction;
        in_registers.set_op_kind(operand, OpKind::Register);
        in_registers.set_op_register(operand, resized(self.own.value, like));
        Ok(Some(in_registers))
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
        let low_byte =
            Instruction::with2(Code::Mov_r8_rm8, resized(full, user), resized(own, user));
        self.emit(&low_byte?, false)?;
        self.rotate_right(full, full, 56);
        Ok(())
    }
}
