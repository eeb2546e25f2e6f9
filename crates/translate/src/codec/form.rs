//! How one of iced-x86's codes is encoded. The build script fills tables of these.

/// Which part of the encoding holds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    None,
    /// ModRM's two fields, the opcode's low bits, and VEX's own.
    Reg,
    Rm,
    Opcode,
    Vvvv,
    /// A register, the number 1, or a string's operand, which take no bits.
    Implied,
    One,
    String,
    /// Of this many bytes.
    Immediate(u8),
    Branch(u8),
}

/// The number is a `Register` for a register, the first of its class if that is encoded, and an
/// `OpKind` for an immediate or a string.
pub type Operand = (Field, u8);

#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub is_vex: bool,
    /// 0 for one-byte opcodes, then 0F, 0F 38 and 0F 3A.
    pub map: u8,
    /// As VEX numbers them: none, 66, F3 and F2.
    pub prefix: u8,
    /// It has a 66 for its operands' size.
    pub is_narrow: bool,
    pub w: bool,
    pub l: bool,
    pub opcode: u8,
    /// The bits of ModRM that no operand sets, if it has that byte.
    pub modrm: Option<u8>,
    pub can_lock: bool,
    pub operands: [Operand; 4],
}

/// The ModRM bytes, and the values of W and L, with which an opcode is this code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    /// A bit for each ModRM from C0 on, and one for each value of its `reg` with memory.
    pub registers: u64,
    pub memory: u8,
    /// A bit for each value of 2 W + L.
    pub sizes: u8,
    pub code: u16,
}

pub const SLOTS: usize = 2 * 4 * 4 * 256;

/// Numbers an opcode, with all that comes before it.
pub fn slot(is_vex: bool, map: u8, prefix: u8, opcode: u8) -> usize {
    usize::from(u16::from_be_bytes([
        u8::from(is_vex) << 4 | map << 2 | prefix,
        opcode,
    ]))
}
