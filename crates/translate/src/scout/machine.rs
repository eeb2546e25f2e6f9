//! The emulated thread: its registers, its operands and its control flow. `None` is unknown.

use iced_x86::{ConditionCode, Instruction, InstructionInfoFactory, OpAccess, OpKind, Register};

use super::input::Snapshot;
use super::memory::Memory;
use crate::registers::is_high_byte;
use crate::step::{Kind, Step, has_bit_offset};

const RSP: usize = 4;
const RBP: usize = 5;

pub type Vector = [u8; 64];

#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub carry: Option<bool>,
    pub zero: Option<bool>,
    pub sign: Option<bool>,
    pub overflow: Option<bool>,
}

pub struct Machine<'a> {
    pub general: [Option<u64>; 16],
    pub vectors: [Option<Vector>; 32],
    pub flags: Flags,
    pub memory: Memory<'a>,
    fs_base: u64,
    info: InstructionInfoFactory,
}

pub fn low_bytes(value: u64, size: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * size.clamp(1, 8))
}

fn shift_of(register: Register) -> u32 {
    if is_high_byte(register) { 8 } else { 0 }
}

pub fn operand_size(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    }
}

impl<'a> Machine<'a> {
    pub fn new(snapshot: &Snapshot<'_>, mut memory: Memory<'a>) -> Self {
        memory.write(snapshot.regs.sp, snapshot.stack);
        let flag = |bit: u32| Some(snapshot.regs.flags >> bit & 1 != 0);
        Self {
            general: snapshot.regs.general().map(Some),
            vectors: [None; 32],
            flags: Flags {
                carry: flag(0),
                zero: flag(6),
                sign: flag(7),
                overflow: flag(11),
            },
            memory,
            fs_base: snapshot.fs_base,
            info: InstructionInfoFactory::new(),
        }
    }

    pub fn register(&self, register: Register) -> Option<u64> {
        if register.is_segment_register() {
            return Some(if register == Register::FS {
                self.fs_base
            } else {
                0
            });
        }
        let full = self
            .general
            .get(register.full_register().number())
            .filter(|_| register.is_gpr())?;
        Some(low_bytes((*full)? >> shift_of(register), register.size()))
    }

    pub fn set_register(&mut self, register: Register, value: Option<u64>) {
        let (size, shift) = (register.size(), shift_of(register));
        let full = &mut self.general[register.full_register().number()];
        // What a narrow write leaves of an unknown register is seldom looked at.
        let kept = if size < 4 {
            full.unwrap_or(0) & !(low_bytes(!0, size) << shift)
        } else {
            0
        };
        *full = value.map(|value| kept | low_bytes(value, size) << shift);
    }

    pub fn address(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        let value = |register, _, _| self.register(register);
        let address = instruction.virtual_address(operand, 0, value)?;
        if !has_bit_offset(instruction) {
            return Some(address);
        }
        let offset = instruction.op1_register();
        let unused = 64 - 8 * offset.size();
        let bits = (self.register(offset)? as i64) << unused >> unused;
        Some(address.wrapping_add_signed(bits >> 3 & -(offset.size() as i64)))
    }

    /// An immediate comes sign-extended; the others zero-extended.
    pub fn get(&mut self, instruction: &Instruction, operand: u32) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            _ => instruction.try_immediate(operand).ok().or_else(|| {
                let address = self.address(instruction, operand);
                self.memory
                    .load(address, operand_size(instruction, operand))
            }),
        }
    }

    pub fn set(&mut self, instruction: &Instruction, operand: u32, value: Option<u64>) {
        if instruction.op_kind(operand) == OpKind::Register {
            self.set_register(instruction.op_register(operand), value);
        } else {
            let address = self.address(instruction, operand);
            self.memory
                .store(address, operand_size(instruction, operand), value);
        }
    }

    pub fn holds(&self, condition: ConditionCode) -> Option<bool> {
        use ConditionCode as C;
        let Flags {
            carry,
            zero,
            sign,
            overflow,
        } = self.flags;
        let less = || Some(sign? != overflow?);
        let holds = match condition {
            C::o | C::no => overflow?,
            C::b | C::ae => carry?,
            C::e | C::ne => zero?,
            C::be | C::a => carry? || zero?,
            C::s | C::ns => sign?,
            C::l | C::ge => less()?,
            C::le | C::g => less()? || zero?,
            _ => return None,
        };
        Some(
            holds
                != matches!(
                    condition,
                    C::no | C::ae | C::ne | C::a | C::ns | C::ge | C::g
                ),
        )
    }

    fn push(&mut self, value: Option<u64>) {
        self.general[RSP] = self.general[RSP].map(|sp| sp.wrapping_sub(8));
        self.memory.store(self.general[RSP], 8, value);
    }

    fn pop(&mut self) -> Option<u64> {
        let value = self.memory.load(self.general[RSP], 8);
        self.general[RSP] = self.general[RSP].map(|sp| sp.wrapping_add(8));
        value
    }

    /// Runs one step, and returns the address of the next.
    pub fn run(&mut self, step: &Step) -> Option<u64> {
        let instruction = &step.instruction;
        let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
        match step.kind {
            Kind::Jump => return Some(target),
            Kind::Branch => {
                return Some(if self.holds(instruction.condition_code())? {
                    target
                } else {
                    next
                });
            }
            Kind::Call | Kind::IndirectCall => {
                let callee = if step.kind == Kind::Call {
                    Some(target)
                } else {
                    self.get(instruction, 0)
                };
                self.push(Some(next));
                return callee;
            }
            Kind::IndirectJump => return self.get(instruction, 0),
            Kind::Return => {
                let (address, dropped) = (self.pop(), step.dropped_bytes().into());
                self.general[RSP] = self.general[RSP].map(|sp| sp.wrapping_add(dropped));
                return address;
            }
            Kind::Push => {
                let value = self.get(instruction, 0);
                self.push(value);
            }
            Kind::Pop => {
                let value = self.pop();
                self.set(instruction, 0, value);
            }
            Kind::Leave => {
                self.general[RSP] = self.general[RBP];
                self.general[RBP] = self.pop();
            }
            Kind::Plain | Kind::String => {
                let done = self
                    .integer(instruction)
                    .or_else(|| self.vector(instruction));
                if done.is_none() {
                    self.forget_results(instruction);
                }
            }
            Kind::Hint | Kind::SystemCall | Kind::Unsupported => {}
        }
        Some(next)
    }

    /// For an instruction that is not emulated, or whose inputs are unknown.
    fn forget_results(&mut self, instruction: &Instruction) {
        let writes = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        let info = self.info.info(instruction).clone();
        for used in info
            .used_memory()
            .iter()
            .filter(|used| writes(used.access()))
        {
            let address = used.virtual_address(0, |register, _, _| self.register(register));
            self.memory.store(address, used.memory_size().size(), None);
        }
        for used in info
            .used_registers()
            .iter()
            .filter(|used| writes(used.access()))
        {
            if used.register().is_gpr() {
                self.set_register(used.register(), None);
            } else if used.register().is_vector_register() {
                self.vectors[used.register().number()] = None;
            }
        }
        if instruction.rflags_modified() != 0 {
            self.flags = Flags::default();
        }
    }
}
