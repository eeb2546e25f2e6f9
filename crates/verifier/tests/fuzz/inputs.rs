//! Inputs close to the line between what is accepted and what is not.

use fastrand::Rng;
use underpass_abi::sys::*;

use crate::common::*;
use crate::rows::Row;

#[derive(Default)]
pub struct Input {
    pub code: Vec<u8>,
    pub epilogue: u32,
    /// That of the first point.
    pub landing: u32,
    /// A row that the code is known to use.
    pub row: Option<usize>,
}

/// Few registers, so that one piece often depends on another.
fn register(rng: &mut Rng) -> u8 {
    [RAX, RAX, RAX, RCX, RCX, RSI, RDI, R8][rng.usize(..8)]
}

fn number(rng: &mut Rng) -> i32 {
    let edges = [0, 0, 8, 0x1_0000, UP_MIN_DISPLACEMENT, i32::MAX, i32::MIN];
    edges[rng.usize(..edges.len())].wrapping_add(rng.i32(-1..2))
}

impl Input {
    pub fn generate(&mut self, rng: &mut Rng, rows: &[Row]) {
        self.code.clear();
        self.row = None;
        self.landing = 0;
        let mut epilogue_size = 0;
        match rng.u8(..8) {
            0 => self
                .code
                .extend(&rng.u128(..).to_le_bytes()[..rng.usize(1..8)]),
            1..6 => {
                let row = rng.usize(..rows.len());
                self.guarded(&rows[row], rng);
                self.row = Some(row);
            }
            _ => epilogue_size = self.program(rng, rows),
        }
        if rng.u8(..3) == 0 {
            self.mutate(rng);
        }
        self.epilogue = self.code.len().saturating_sub(epilogue_size) as u32;
    }

    fn guarded(&mut self, row: &Row, rng: &mut Rng) {
        let base = rng.u8(..16);
        if row.repeats || rng.u8(..32) == 0 {
            // mov %ecx, %ecx, and the same for %esi and %edi.
            self.code.extend([LOAD, 0xc9, LOAD, 0xf6, LOAD, 0xff]);
        }
        if rng.bool() {
            // movzbl %cl, %ecx, which makes a bit offset.
            self.code.extend([0x0f, 0xb6, 0xc9]);
        }
        if row.repeats {
            self.code.extend(spend(R8, 0, RCX).concat());
        } else {
            self.code
                .extend([0x40 | ((base >> 3) * 5), LOAD, 0xc0 | ((base & 7) * 9)]);
        }
        row.encode(base, rng, &mut self.code);
    }

    /// Returns the size of the epilogue.
    fn program(&mut self, rng: &mut Rng, rows: &[Row]) -> usize {
        let mut starts = [0; 10];
        let mut jumps = Vec::new();
        let pieces = rng.usize(2..starts.len());
        for piece in 0..pieces {
            if rng.u8(..6) == 0 {
                if rng.bool() {
                    self.code.extend(spend(R8, rng.i32(0..24), RSP).concat());
                }
                self.code.extend([[JNE, JMP][rng.usize(..2)], 0]);
                jumps.push(self.code.len());
            } else {
                self.piece(rng, rows);
            }
            starts[piece + 1] = self.code.len();
        }
        for end in jumps {
            self.code[end - 1] = starts[rng.usize(..=pieces)].wrapping_sub(end) as u8;
        }
        if rng.u8(..4) == 0 {
            self.code.extend(slot(LOAD, R8, UP_SLOT_SPILL));
        }
        if rng.u8(..3) == 0 {
            let start = starts[rng.usize(..pieces)] + usize::from(rng.u8(..8) == 0);
            self.landing = starts[pieces].wrapping_sub(start) as u32;
        }
        self.code.len() - starts[pieces]
    }

    fn piece(&mut self, rng: &mut Rng, rows: &[Row]) {
        let (to, from) = (register(rng), register(rng));
        let any_slot = 8 * rng.u32(..11);
        let rex = 0x40 | rng.u8(..2) << 3 | to >> 3;
        let piece = match rng.u8(..20) {
            0..4 => mask(to),
            4 => slot([AND, 0x3b][rng.usize(..2)], to, UP_SLOT_LOW),
            5 => slot([LOAD, STORE, AND][rng.usize(..3)], to, any_slot),
            6 => [pext(to, from, UP_SLOT_HIGH), probe(to, register(rng))].concat(),
            7..10 => memory([LOAD, STORE][rng.usize(..2)], to, from, number(rng)),
            10 => indexed(true, &[STORE], to, from, register(rng), 0),
            11 => indexed(rng.bool(), &[LEA], to, from, RSP, number(rng)),
            12 => {
                let opening = [rex, 0x81, 0xc0 | rng.u8(..8) << 3 | to & 7];
                [&opening[..], &number(rng).to_le_bytes()].concat()
            }
            13..16 => {
                let opcode = [LOAD, STORE, AND, 0x01, 0x21, 0x29, 0x31, 0x39, 0x87][rng.usize(..9)];
                vec![
                    rex | from >> 3 << 2,
                    opcode,
                    0xc0 | (from & 7) << 3 | to & 7,
                ]
            }
            16 => forget_all_but(rng.i32(..)),
            17 => exit(rng.u8(..4)),
            18 => [&mask(RCX)[..], &spend(R8, 0, RCX).concat(), &REP_MOVSB].concat(),
            _ => return rows[rng.usize(..rows.len() / 4)].encode(from, rng, &mut self.code),
        };
        self.code.extend(piece);
    }

    fn mutate(&mut self, rng: &mut Rng) {
        const PREFIXES: [u8; 10] = [0x26, 0x2e, 0x41, 0x48, 0x64, 0x66, 0x67, 0xf0, 0xf2, 0xf3];
        let at = rng.usize(..self.code.len());
        match rng.u8(..8) {
            0 => drop(self.code.remove(at)),
            1 => self.code.insert(at, PREFIXES[rng.usize(..PREFIXES.len())]),
            2 => self.code[at] = rng.u8(..),
            _ => self.code[at] ^= 1 << rng.u8(..8),
        }
        self.row = None;
    }
}
