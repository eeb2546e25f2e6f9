//! A program in the making: its code, its data, and the role of each register.

use std::collections::BTreeMap;

use fastrand::Rng;
use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use underpass_abi::sys::up_regs;
use underpass_harness::State;

use crate::memory::{BASES, DATA_SIZE, TABLE_SIZE, data_address};
use crate::program::Program;
use crate::values::{self, Bad, word};

pub fn general(number: usize) -> Register {
    Register::RAX + number as u32
}

pub struct Generator {
    pub rng: Rng,
    pub base: u64,
    pub start: State,
    pub targets: BTreeMap<u64, Vec<u64>>,
    pub unpredictable: Vec<usize>,
    /// Functions lie in another object, which only an indirect call can reach.
    pub calls_afar: bool,
    code: Vec<u8>,
    data: Vec<u8>,
    table_used: usize,
    /// Three pointers, an index, and then the registers that any instruction may write.
    roles: Vec<Register>,
    accesses: usize,
    /// The access to send astray, and where to.
    poison: Option<(usize, Bad)>,
    encoder: Encoder,
}

impl Generator {
    pub fn new(seed: u64, poison: Option<(usize, Bad)>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut data = vec![0; DATA_SIZE];
        values::fill(&mut rng, &mut data);
        // Pointers stay clear of the registers that instructions write implicitly.
        let mut roles = Vec::from([3, 5, 8, 9, 10, 11, 12, 13, 14, 15].map(general));
        rng.shuffle(&mut roles);
        roles.extend([0, 1, 2, 6, 7].map(general));
        let mut this = Self {
            base: BASES[rng.usize(..2)],
            start: State {
                regs: up_regs::default(),
                fs_base: 0,
                fpu: values::fpu(&mut rng),
            },
            targets: BTreeMap::new(),
            unpredictable: Vec::new(),
            calls_afar: false,
            code: Vec::new(),
            data,
            table_used: 0,
            roles,
            accesses: 0,
            poison,
            encoder: Encoder::new(64),
            rng,
        };
        for (role, register) in this.roles.clone().into_iter().enumerate() {
            *this.start.regs.general_mut()[register.number()] = match role {
                0..3 => this.data_pointer(),
                3 => this.rng.u64(..3) * 32,
                _ => word(&mut this.rng),
            };
        }
        this.start.regs.sp = data_address(this.base) + DATA_SIZE as u64 - 0x800;
        this.start.regs.ip = this.base;
        this.start.regs.flags = this.rng.u64(..) & 0x8d5;
        this.start.fs_base = this.data_pointer();
        this
    }

    pub fn finish(mut self) -> Program {
        self.emit(Ok(Instruction::with(Code::Syscall)));
        Program {
            base: self.base,
            code: self.code,
            data: self.data,
            start: self.start,
            targets: self.targets,
            accesses: self.accesses,
            unpredictable: self.unpredictable,
        }
    }

    pub fn here(&self) -> u64 {
        self.base + self.code.len() as u64
    }

    pub fn try_emit(&mut self, instruction: Instruction) -> bool {
        let encoded = self.encoder.encode(&instruction, self.here()).is_ok();
        let mut bytes = self.encoder.take_buffer();
        if encoded {
            self.code.extend(&bytes);
        }
        bytes.clear();
        self.encoder.set_buffer(bytes);
        encoded
    }

    pub fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let instruction = instruction.unwrap();
        assert!(self.try_emit(instruction), "cannot encode {instruction}");
    }

    pub fn emit_bytes(&mut self, bytes: &[u8]) {
        self.code.extend(bytes);
    }

    /// Writes a branch with a 32-bit distance, and returns its end, for `land`.
    pub fn branch_ahead(&mut self, code: Code) -> u64 {
        self.emit(Instruction::with_branch(code, self.here()));
        self.here()
    }

    pub fn land(&mut self, branch_end: u64) {
        let distance = (self.here() - branch_end) as u32;
        let field = (branch_end - self.base) as usize - 4;
        self.code[field..][..4].copy_from_slice(&distance.to_le_bytes());
    }

    /// A new word in the table.
    pub fn table_word(&mut self, value: u64) -> MemoryOperand {
        let address = data_address(self.base) + (self.table_used % TABLE_SIZE) as u64;
        self.table_used += 8;
        let word = MemoryOperand::with_base_displ(Register::RIP, address as i64);
        self.set_word(word, value);
        word
    }

    pub fn set_word(&mut self, word: MemoryOperand, value: u64) {
        let offset = (word.displacement as u64 - data_address(self.base)) as usize;
        self.data[offset..][..8].copy_from_slice(&value.to_le_bytes());
    }

    /// Sets a register, mostly in a way that hides the value from the translator.
    pub fn load_opaque(&mut self, register: Register, value: u64) {
        if self.rng.u8(..5) == 0 {
            self.emit(Instruction::with2(Code::Mov_r64_imm64, register, value));
        } else {
            let word = self.table_word(value);
            self.emit(Instruction::with2(Code::Mov_r64_rm64, register, word));
        }
    }

    /// Counts an access. Returns the address that it is to use instead, if it is the chosen one.
    pub fn poisoned(&mut self, address: u64) -> Option<u64> {
        self.accesses += 1;
        let (_, bad) = self
            .poison
            .filter(|(access, _)| access + 1 == self.accesses)?;
        Some(bad.instead_of(address, self.base))
    }

    pub fn data_pointer(&mut self) -> u64 {
        data_address(self.base) + 0x800 + 64 * self.rng.u64(..64)
    }

    pub fn pointer(&mut self) -> Register {
        self.roles[self.rng.usize(..3)]
    }

    pub fn index(&self) -> Register {
        self.roles[3]
    }

    /// A register to overwrite. Once in a while it is one that later code relies on.
    pub fn scratch(&mut self) -> Register {
        match self.rng.u8(..60) {
            0 => general(self.rng.usize(..16)),
            _ => self.roles[self.rng.usize(4..self.roles.len())],
        }
    }

    pub fn two_scratch(&mut self) -> [Register; 2] {
        let count = self.roles.len() - 4;
        let first = self.rng.usize(..count);
        [first, (first + self.rng.usize(1..count)) % count].map(|role| self.roles[4 + role])
    }
}
