//! The pieces of machine code that the rules speak of.

use underpass_abi::sys::*;

pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const RSP: u8 = 4;
pub const RSI: u8 = 6;
pub const RDI: u8 = 7;
pub const R8: u8 = 8;

pub const LOAD: u8 = 0x8b;
pub const STORE: u8 = 0x89;
pub const LEA: u8 = 0x8d;
pub const AND: u8 = 0x23;
pub const REP_MOVSB: [u8; 2] = [0xf3, 0xa4];
pub const JNE: u8 = 0x75;
pub const JMP: u8 = 0xeb;

/// An index of `RSP` stands for none.
pub fn indexed(wide: bool, opcode: &[u8], reg: u8, base: u8, index: u8, disp: i32) -> Vec<u8> {
    let rex = 0x40 | u8::from(wide) << 3 | reg >> 3 << 2 | index >> 3 << 1 | base >> 3;
    let operand = [0x84 | (reg & 7) << 3, (index & 7) << 3 | base & 7];
    [&[rex], opcode, &operand, &disp.to_le_bytes()].concat()
}

pub fn memory(opcode: u8, reg: u8, base: u8, disp: i32) -> Vec<u8> {
    indexed(true, &[opcode], reg, base, RSP, disp)
}

pub fn slot(opcode: u8, reg: u8, slot: u32) -> Vec<u8> {
    memory(opcode, reg, RSP, slot as i32)
}

pub fn pext(to: u8, from: u8, slot: u32) -> Vec<u8> {
    let vex = [0xc4, !to >> 3 << 7 | 0x62, 0x82 | (!from & 15) << 3];
    [vex, [0xf5, 0x44 | (to & 7) << 3, 0x24]]
        .concat()
        .into_iter()
        .chain([slot as u8])
        .collect()
}

pub fn mask(register: u8) -> Vec<u8> {
    pext(register, register, UP_SLOT_LOW)
}

pub fn probe(to: u8, base: u8) -> Vec<u8> {
    indexed(false, &[0x0f, 0xb6], to, base, RSP, UP_PROBE_DISPLACEMENT)
}

pub fn spend(t: u8, amount: i32, count: u8) -> [Vec<u8>; 5] {
    [
        slot(LOAD, t, UP_SLOT_BUDGET),
        indexed(true, &[LEA], t, t, count, amount),
        slot(STORE, t, UP_SLOT_BUDGET),
        pext(t, t, UP_SLOT_HIGH),
        probe(t, t),
    ]
}

/// Two points, of which the first lands this many bytes before the epilogue.
pub fn points(landing: u32) -> [up_point; 2] {
    [landing, 0].map(|landing| up_point {
        landing,
        ..Default::default()
    })
}

pub fn exit(number: u8) -> Vec<u8> {
    vec![0xc7, 0x04, 0x24, number, 0, 0, 0]
}

pub fn forget_all_but(kept: i32) -> Vec<u8> {
    indexed(false, &[0x0f, 0x1f], 0, RAX, RSP, kept)
}
