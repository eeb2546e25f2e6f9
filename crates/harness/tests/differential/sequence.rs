//! The shapes of generated programs.

use iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand, OpKind, Register,
};

use crate::forms::CATALOGUE;
use crate::generator::{Generator, general};
use crate::program::Program;
use crate::reads_the_machine;
use crate::values::word;

const RSP: Register = Register::RSP;
const RBP: Register = Register::RBP;

impl Generator {
    /// One instruction of this form.
    pub fn single(mut self, form: &Instruction) -> Program {
        self.occupy_registers();
        if form.flow_control() != FlowControl::Next {
            let mut branch = *form;
            let size = if form.is_jcc_short() || form.is_jmp_short() {
                2
            } else {
                form.len() as u64
            };
            branch.set_near_branch64(self.here() + size + 1);
            self.emit(Ok(branch));
            self.emit(Ok(Instruction::with(Code::Cmc)));
        } else if reads_the_machine(form.mnemonic()) {
            let mut factory = InstructionInfoFactory::new();
            let written = factory.info(form).used_registers().iter();
            self.unpredictable = Vec::from_iter(written.map(|used| used.register().number()));
            self.emit(Ok(*form));
        } else {
            self.instance(form);
        }
        self.finish()
    }

    pub fn sequence(mut self) -> Program {
        self.occupy_registers();
        let mut functions = Vec::new();
        if self.rng.u8(..3) != 0 {
            let over = self.branch_ahead(Code::Jmp_rel32_64);
            for _ in 0..self.rng.u8(1..4) {
                let start = self.here();
                self.function(&functions);
                functions.push(start);
            }
            self.land(over);
        }
        for _ in 0..self.rng.u8(1..4) {
            self.block(&functions, 2);
        }
        self.finish()
    }

    /// Two objects: functions, and from the entry on, code that calls them through pointers.
    pub fn two_objects(mut self) -> Program {
        let mut functions = Vec::new();
        for _ in 0..self.rng.u8(1..4) {
            let start = self.here();
            self.function(&functions);
            functions.push(start);
        }
        // The address after an object's last instruction belongs to it too.
        self.emit(Ok(Instruction::with(Code::Nopd)));
        self.start.regs.ip = self.here();
        self.calls_afar = true;
        self.occupy_registers();
        for _ in 0..self.rng.u8(1..4) {
            self.block(&functions, 2);
        }
        self.finish()
    }

    /// Often uses each of r8 to r15, so that the translator has to borrow registers in use.
    fn occupy_registers(&mut self) {
        let uses = self.rng.u8(..4);
        for register in (8..16).map(general).filter(|_| uses > 0) {
            for _ in 0..self.rng.u8(1..=uses) {
                self.emit(Instruction::with2(Code::Xchg_rm64_r64, register, register));
            }
        }
    }

    fn function(&mut self, callees: &[u64]) {
        let frame = 8 * self.rng.i32(0..16);
        match self.rng.u8(..5) {
            0 => {
                self.stack_access();
                self.emit(Instruction::with1(Code::Push_r64, RBP));
                self.emit(Instruction::with2(Code::Mov_rm64_r64, RBP, RSP));
                self.emit(Instruction::with2(Code::Sub_rm64_imm8, RSP, frame));
                if self.rng.bool() {
                    self.emit(Instruction::with2(Code::And_rm64_imm8, RSP, -32));
                }
                self.block(callees, 1);
                if let Some(bad) = self.poisoned(self.start.regs.sp) {
                    self.load_opaque(RBP, bad);
                }
                self.emit(Ok(Instruction::with(Code::Leaveq)));
            }
            1 => {
                self.emit(Instruction::with2(Code::Sub_rm64_imm8, RSP, frame));
                self.block(callees, 1);
                self.emit(Instruction::with2(Code::Add_rm64_imm8, RSP, frame));
            }
            2 => {
                let condition = self.condition();
                let early = self.branch_ahead(condition);
                self.block(callees, 1);
                self.land(early);
            }
            _ => self.block(callees, 1),
        }
        self.stack_access();
        let form: &[u8] = match self.rng.u8(..16) {
            0 | 1 => &[0xf3, 0xc3],
            2 => &[0xc2, 0, 0],
            3 => &[0xc2, 16, 0],
            _ => &[0xc3],
        };
        self.emit_bytes(form);
    }

    /// Comes before an instruction that uses the stack implicitly.
    fn stack_access(&mut self) {
        if let Some(bad) = self.poisoned(self.start.regs.sp) {
            self.load_opaque(RSP, bad);
        }
    }

    fn block(&mut self, functions: &[u64], depth: u32) {
        for _ in 0..self.rng.u8(1..5) {
            match self.rng.u8(..if depth == 0 { 24 } else { 49 }) {
                0..7 => {
                    let form = self.common_form();
                    self.instance(&form);
                }
                7..13 => self.any_of(&CATALOGUE.integer),
                13..16 => self.any_of(&CATALOGUE.vector),
                16 => self.any_of(&CATALOGUE.x87),
                17 => self.any_of(&CATALOGUE.string),
                18..22 => self.move_pointer(),
                22..24 => self.use_stack_pointer(),
                24..27 => self.choice(functions, depth - 1),
                27..29 => self.repeat(functions, depth - 1),
                29..31 => self.pushed(functions, depth - 1),
                31 => self.switch(functions, depth - 1),
                32..35 => {
                    self.compare_known();
                    self.choice(functions, depth - 1);
                }
                35..37 => self.use_unless_null(),
                37..39 => self.saved_pointer(functions, depth - 1),
                39 => self.scan(),
                40..44 => self.short_lived(),
                _ => self.call(functions),
            }
        }
    }

    fn any_of(&mut self, forms: &[Instruction]) {
        let form = forms[self.rng.usize(..forms.len())];
        self.instance(&form);
    }

    fn move_pointer(&mut self) {
        let (to, from) = (self.pointer(), self.pointer());
        let step = 64 * self.rng.i32(-2..3);
        let near = |base| MemoryOperand::with_base_displ(base, step.into());
        let address = self.data_pointer();
        let relative = MemoryOperand::with_base_displ(Register::RIP, address as i64);
        let instruction = match self.rng.u8(..8) {
            0 => Instruction::with2(Code::Mov_r64_rm64, to, from),
            1 => Instruction::with2(Code::Mov_rm64_r64, to, from),
            2 => Instruction::with2(Code::Lea_r64_m, to, near(from)),
            3 => Instruction::with2(Code::Add_rm64_imm32, to, step),
            4 => Instruction::with2(Code::Lea_r64_m, to, relative),
            5 => {
                let above = MemoryOperand::with_base_displ(RSP, 0x200 + i64::from(step));
                Instruction::with2(Code::Lea_r64_m, to, above)
            }
            _ => {
                let address = self.poisoned(address).unwrap_or(address);
                return self.load_opaque(to, address);
            }
        };
        self.emit(instruction);
    }

    /// Moves the stack pointer away and back, or reads it.
    fn use_stack_pointer(&mut self) {
        let distance = match self.rng.u8(..4) {
            0 => word(&mut self.rng) as i32,
            _ => 8 * self.rng.i32(-8..8),
        };
        let other = self.scratch();
        let away = MemoryOperand::with_base_displ(RSP, distance.into());
        let there = match self.rng.u8(..6) {
            0 => Instruction::with2(Code::Add_rm64_imm32, RSP, distance),
            1 => Instruction::with2(Code::Lea_r64_m, RSP, away),
            2 => return self.emit(Instruction::with2(Code::Mov_r64_rm64, other, RSP)),
            3 => return self.emit(Instruction::with2(Code::Cmp_r64_rm64, RSP, other)),
            4 => {
                self.emit(Instruction::with2(Code::Xchg_rm64_r64, RSP, other));
                return self.emit(Instruction::with2(Code::Xchg_rm64_r64, other, RSP));
            }
            _ => {
                self.emit(Instruction::with1(Code::Push_r64, RSP));
                return self.emit(Instruction::with1(Code::Pop_r64, other));
            }
        };
        self.emit(there);
        if self.rng.bool() {
            let form = self.common_form();
            self.instance(&form);
        }
        self.emit(Instruction::with2(Code::Sub_rm64_imm32, RSP, distance));
    }

    /// Compares a register that was just set, or just found equal to a number, in any size.
    fn compare_known(&mut self) {
        use Code::*;
        let [left, right] = self.two_scratch();
        let value = word(&mut self.rng);
        let other = [value, value ^ 1 << self.rng.u32(..64), word(&mut self.rng)];
        let other = other[self.rng.usize(..3)];
        // The byte registers are not in a row: %ah to %bh lie among them.
        let byte =
            |it: Register| Register::AL + (it.number() + 4 * usize::from(it.number() > 3)) as u32;
        let half = |it: Register| Register::AX + it.number() as u32;
        let low = Register::full_register32;
        self.emit(Instruction::with2(Mov_r64_imm64, right, other));
        match self.rng.u8(..5) {
            0 => self.emit(Instruction::with2(Mov_r64_imm64, left, value)),
            1 => self.emit(Instruction::with2(Mov_r32_imm32, low(left), value as u32)),
            2 => self.emit(Instruction::with2(Xor_rm32_r32, low(left), low(left))),
            3 => self.emit(Instruction::with2(Movzx_r32_rm8, low(left), byte(right))),
            _ => {
                self.load_opaque(left, value);
                self.emit(Instruction::with2(
                    Cmp_rm8_imm8,
                    byte(left),
                    value as i8 as i32,
                ));
                let skip = self.branch_ahead(Jne_rel32_64);
                self.emit(Instruction::with2(Cmp_rm32_imm32, low(left), value as i32));
                self.land(skip);
            }
        }
        if self.rng.u8(..4) == 0 {
            self.any_of(&CATALOGUE.integer);
        }
        let comparison = match self.rng.u8(..8) {
            0 => Instruction::with2(Cmp_rm64_r64, left, right),
            1 => Instruction::with2(Cmp_rm64_imm32, left, other as i32),
            2 => Instruction::with2(Cmp_rm32_imm8, low(left), other as i8 as i32),
            3 => Instruction::with2(Cmp_r16_rm16, half(left), half(right)),
            4 => Instruction::with2(Cmp_rm8_r8, byte(left), byte(right)),
            5 => Instruction::with2(Test_rm64_r64, left, left),
            6 => Instruction::with2(Test_rm32_imm32, low(left), other as i32),
            _ => Instruction::with2(Test_rm8_r8, byte(left), byte(right)),
        };
        self.emit(comparison);
    }

    /// Sets a register, perhaps reads that or its source, and overwrites it after an access.
    fn short_lived(&mut self) {
        use Code::*;
        let ([it, other], pointer) = (self.two_scratch(), self.pointer());
        let (low, value) = (Register::full_register32, word(&mut self.rng));
        let field = |base| MemoryOperand::with_base_displ(base, 24);
        let (set, is_pointer) = match self.rng.u8(..6) {
            0 => (Instruction::with2(Mov_rm64_r64, it, pointer), true),
            1 => (Instruction::with2(Lea_r64_m, it, field(pointer)), true),
            2 => (Instruction::with2(Mov_r64_rm64, it, other), false),
            3 => (Instruction::with2(Mov_rm32_r32, low(it), low(other)), false),
            4 => (Instruction::with2(Mov_r64_imm64, it, value), false),
            _ => (Instruction::with2(Xor_rm32_r32, low(it), low(it)), false),
        };
        self.emit(set);
        for _ in 0..self.rng.u8(..4) {
            match self.rng.u8(..7) {
                0 if is_pointer => self.emit(Instruction::with2(Mov_r64_rm64, other, field(it))),
                1 => self.emit(Instruction::with2(Mov_rm64_r64, field(pointer), it)),
                2 => self.emit(Instruction::with2(Cmp_rm32_r32, low(it), low(other))),
                3 => self.emit(Instruction::with2(Add_rm64_r64, other, it)),
                4 => self.any_of(&CATALOGUE.integer),
                5 => self.use_unless_null(),
                _ => {
                    let form = self.common_form();
                    self.instance(&form);
                }
            }
        }
        let source = self.address(8);
        self.emit(Instruction::with2(Mov_r64_rm64, it, source));
    }

    fn use_unless_null(&mut self) {
        let [pointer, to] = self.two_scratch();
        let address = self.data_pointer();
        let address = self.poisoned(address).unwrap_or(address);
        let is_null = self.rng.u8(..4) == 0;
        self.load_opaque(pointer, if is_null { 0 } else { address });
        self.emit(Instruction::with2(Code::Test_rm64_r64, pointer, pointer));
        let conditions = [Code::Je_rel32_64, Code::Jle_rel32_64, self.condition()];
        let condition = conditions[self.rng.usize(..3)];
        let skip = self.branch_ahead(condition);
        let field = MemoryOperand::with_base_displ(pointer, self.rng.i64(0..200));
        self.emit(Instruction::with2(Code::Mov_r64_rm64, to, field));
        self.land(skip);
    }

    fn condition(&mut self) -> Code {
        use Code::*;
        #[rustfmt::skip]
        const CONDITIONS: [Code; 8] = [
            Jo_rel32_64, Jb_rel32_64, Je_rel32_64, Jbe_rel32_64,
            Js_rel32_64, Jp_rel32_64, Jl_rel32_64, Jle_rel32_64,
        ];
        let code = CONDITIONS[self.rng.usize(..8)];
        [code, code.negate_condition_code()][self.rng.usize(..2)]
    }

    fn choice(&mut self, functions: &[u64], depth: u32) {
        let condition = self.condition();
        let mut skip = self.branch_ahead(condition);
        self.block(functions, depth);
        if self.rng.bool() {
            let over = self.branch_ahead(Code::Jmp_rel32_64);
            self.land(skip);
            self.block(functions, depth);
            skip = over;
        }
        self.land(skip);
    }

    /// A counted loop, which may be entered in its middle. A few outlast the budget.
    fn repeat(&mut self, functions: &[u64], depth: u32) {
        let count = self.table_word(0);
        let rounds = match self.rng.u16(..3000) {
            0 => 100_000,
            _ => self.rng.i32(1..7),
        };
        self.emit(Instruction::with2(Code::Mov_rm64_imm32, count, rounds));
        let side_door = [Code::Jmp_rel32_64, self.condition()]
            .get(self.rng.usize(..5))
            .map(|&code| self.branch_ahead(code));
        let head = self.here();
        self.block(functions, depth);
        if let Some(door) = side_door {
            self.land(door);
            self.block(functions, 0);
        }
        self.emit(Instruction::with1(Code::Dec_rm64, count));
        self.emit(Instruction::with_branch(Code::Jg_rel32_64, head));
    }

    fn pushed(&mut self, functions: &[u64], depth: u32) {
        let value = word(&mut self.rng);
        let push = match self.rng.u8(..6) {
            0 => Instruction::with1(Code::Pushq_imm8, i32::from(value as i8)),
            1 => Instruction::with1(Code::Pushq_imm32, value as i32),
            2 => Instruction::with1(Code::Push_rm64, self.address(8)),
            _ => Instruction::with1(Code::Push_r64, general(self.rng.usize(..16))),
        };
        self.stack_access();
        self.emit(push);
        self.block(functions, depth);
        self.stack_access();
        let to = self.scratch();
        self.emit(Instruction::with1(Code::Pop_r64, to));
    }

    /// Uses a pointer before its push and after its pop. Now and then the pushed copy is changed.
    fn saved_pointer(&mut self, functions: &[u64], depth: u32) {
        let (pointer, other, to) = (self.pointer(), self.pointer(), self.scratch());
        let load = Instruction::with2(Code::Mov_r64_rm64, to, MemoryOperand::with_base(pointer));
        self.emit(load.clone());
        self.stack_access();
        self.emit(Instruction::with1(Code::Push_r64, pointer));
        if self.rng.bool() {
            self.emit(Instruction::with2(Code::Mov_r64_rm64, other, pointer));
            let address = self.data_pointer();
            self.load_opaque(pointer, address);
        }
        self.block(functions, depth);
        if self.rng.u8(..4) == 0 {
            let top = MemoryOperand::with_base(RSP);
            self.emit(Instruction::with2(Code::Add_rm64_imm8, top, 64));
        }
        self.emit(Instruction::with1(Code::Pop_r64, pointer));
        self.emit(load);
    }

    /// A short loop with a second way out. It may be entered after its first instruction.
    fn scan(&mut self) {
        let count = self.table_word(0);
        let rounds = self.rng.i32(1..12);
        self.emit(Instruction::with2(Code::Mov_rm64_imm32, count, rounds));
        let door = (self.rng.bool()).then(|| self.branch_ahead(Code::Jmp_rel32_64));
        let head = self.here();
        let form = self.common_form();
        self.instance(&form);
        door.into_iter().for_each(|door| self.land(door));
        let condition = self.condition();
        let out = self.branch_ahead(condition);
        self.emit(Instruction::with1(Code::Dec_rm64, count));
        self.emit(Instruction::with_branch(Code::Jg_rel32_64, head));
        self.land(out);
    }

    /// Writes a branch through `word`, and returns its address.
    fn indirect(&mut self, code: Code, word: MemoryOperand) -> u64 {
        let [register, _] = self.two_scratch();
        let mut branch = Instruction::with1(code, word).unwrap();
        let bad = self.poisoned(word.displacement as u64);
        match self.rng.u8(..3) {
            0 if bad.is_none() => {}
            1 if bad.is_none() => {
                self.emit(Instruction::with2(Code::Mov_r64_rm64, register, word));
                branch.set_op0_kind(OpKind::Register);
                branch.set_op0_register(register);
            }
            _ => {
                self.load_opaque(register, bad.unwrap_or(word.displacement as u64));
                branch = Instruction::with1(code, MemoryOperand::with_base(register)).unwrap();
            }
        }
        let address = self.here();
        if self.rng.u8(..4) == 0 {
            const NOTRACK: u8 = 0x3e;
            self.emit_bytes(&[NOTRACK]);
        }
        self.emit(Ok(branch));
        address
    }

    /// Makes the branch at `address` go to one of `targets`, or now and then to nowhere.
    fn aim(&mut self, address: u64, word: MemoryOperand, targets: Vec<u64>) {
        let target = targets[self.rng.usize(..targets.len())];
        // A comparison of too few bits would take these for the target.
        let astray = 1u64.checked_shl(self.rng.u32(32..600)).unwrap_or(0);
        self.set_word(word, target ^ astray);
        self.targets.insert(address, targets);
    }

    fn switch(&mut self, functions: &[u64], depth: u32) {
        let word = self.table_word(0);
        let jump = self.indirect(Code::Jmp_rm64, word);
        let mut arms = Vec::new();
        let mut ends = Vec::new();
        for _ in 0..self.rng.u8(1..4) {
            arms.push(self.here());
            self.block(functions, depth);
            ends.push(self.branch_ahead(Code::Jmp_rel32_64));
        }
        ends.into_iter().for_each(|end| self.land(end));
        self.aim(jump, word, arms);
    }

    fn call(&mut self, functions: &[u64]) {
        let Some(&callee) = self.rng.choice(functions) else {
            return;
        };
        self.stack_access();
        if self.rng.u8(..3) == 0 || self.calls_afar {
            let word = self.table_word(0);
            let call = self.indirect(Code::Call_rm64, word);
            self.aim(call, word, functions.to_vec());
        } else {
            self.emit(Instruction::with_branch(Code::Call_rel32_64, callee));
        }
    }
}
