//! Everything about a thread, apart from memory, that a trace has to get right.

use std::ops::Range;

use underpass_abi::sys::up_regs;

/// The x87, SSE, AVX and AVX-512 state, in the standard format of `xsave64`.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Fpu(pub [u8; Fpu::SIZE]);

impl Fpu {
    pub const SIZE: usize = 2688;
    pub(crate) const COMPONENTS: u8 = 0xe7;

    pub const CONTROL: Range<usize> = 0..2;
    pub const STATUS: Range<usize> = 2..4;
    pub const TAGS: Range<usize> = 4..5;
    pub const OPCODE: Range<usize> = 6..8;
    pub const LAST_IP: Range<usize> = 8..16;
    pub const LAST_OPERAND: Range<usize> = 16..24;
    pub const MXCSR: Range<usize> = 24..28;
    pub const X87: Range<usize> = 32..160;
    pub const XMM: Range<usize> = 160..416;
    /// Says which components are not in their initial state, which CPUs track loosely.
    pub const IN_USE: Range<usize> = 512..520;
    /// The upper parts of the vectors, and the masks.
    pub const EXTENDED: Range<usize> = 576..Self::SIZE;

    pub const INITIAL: Self = {
        let mut bytes = [0; Self::SIZE];
        [bytes[0], bytes[1]] = 0x37f_u16.to_le_bytes();
        [bytes[24], bytes[25]] = 0x1f80_u16.to_le_bytes();
        Self(bytes)
    };

    /// A field of at most eight bytes.
    pub fn get(&self, field: Range<usize>) -> u64 {
        let mut value = [0; 8];
        value[..field.len()].copy_from_slice(&self.0[field]);
        u64::from_le_bytes(value)
    }

    pub fn set(&mut self, field: Range<usize>, value: u64) {
        let size = field.len();
        self.0[field].copy_from_slice(&value.to_le_bytes()[..size]);
    }
}

#[derive(Clone)]
pub struct State {
    pub regs: up_regs,
    pub fs_base: u64,
    pub fpu: Fpu,
}

impl State {
    /// The arithmetic flags and the direction flag.
    pub const FLAGS: u64 = 0xcd5;

    /// The first thing that differs, in words.
    pub fn difference(&self, other: &Self) -> Option<String> {
        const NAMES: [&str; 18] = [
            "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11",
            "r12", "r13", "r14", "r15", "rip", "flags",
        ];
        let values = |regs: up_regs| {
            let rest = [regs.ip, regs.flags & Self::FLAGS];
            regs.general().into_iter().chain(rest)
        };
        let mut pairs = values(self.regs).zip(values(other.regs)).zip(NAMES);
        if let Some(((ours, theirs), name)) = pairs.find(|((ours, theirs), _)| ours != theirs) {
            return Some(format!("{name} is {ours:#x}, not {theirs:#x}"));
        }
        [
            ("the x87 control word", Fpu::CONTROL),
            ("the x87 status word", Fpu::STATUS),
            ("the x87 tag word", Fpu::TAGS),
            ("the last x87 opcode", Fpu::OPCODE),
            ("the last x87 address", Fpu::LAST_IP),
            ("the last x87 operand", Fpu::LAST_OPERAND),
            ("MXCSR", Fpu::MXCSR),
            ("the x87 stack", Fpu::X87),
            ("the SSE state", Fpu::XMM),
            ("the AVX state", Fpu::EXTENDED),
        ]
        .into_iter()
        .map(|(name, field)| (name, &self.fpu.0[field.clone()], &other.fpu.0[field]))
        .find(|(_, ours, theirs)| ours != theirs)
        .map(|(name, ours, theirs)| format!("{name} is {ours:02x?}, not {theirs:02x?}"))
    }
}
