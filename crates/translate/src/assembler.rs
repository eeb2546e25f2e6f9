//! Turns an instruction into bytes.
//!
//! iced-x86's encoder takes several hundred instructions for each, and a million to start. The
//! integer forms that guards, pushes and moved operands consist of are therefore written here, and
//! only the others are left to it.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use crate::registers::is_high_byte;

/// What goes into the `reg` field of the ModRM byte.
#[derive(Clone, Copy)]
enum Field {
    /// The first operand, with the second in `rm`.
    First,
    /// The second operand, with the first in `rm`.
    Second,
    /// A part of the opcode, with the first operand in `rm` and an immediate of this many bytes.
    Digit(u8, usize),
}

/// The opcode, whether it has REX.W, and its operands. Two bytes start with 0F.
fn form(code: Code) -> Option<(u16, bool, Field)> {
    use {Code::*, Field::*};
    Some(match code {
        Mov_r64_rm64 | Mov_r32_rm32 => (0x8b, code == Mov_r64_rm64, First),
        Mov_rm64_r64 | Mov_rm32_r32 => (0x89, code == Mov_rm64_r64, Second),
        Lea_r64_m | Lea_r32_m => (0x8d, code == Lea_r64_m, First),
        Add_r64_rm64 | Add_r32_rm32 => (0x03, code == Add_r64_rm64, First),
        Add_rm64_r64 | Add_rm32_r32 => (0x01, code == Add_rm64_r64, Second),
        Sub_r64_rm64 | Sub_r32_rm32 => (0x2b, code == Sub_r64_rm64, First),
        Sub_rm64_r64 | Sub_rm32_r32 => (0x29, code == Sub_rm64_r64, Second),
        And_r64_rm64 | And_r32_rm32 => (0x23, code == And_r64_rm64, First),
        Xor_rm64_r64 | Xor_rm32_r32 => (0x31, code == Xor_rm64_r64, Second),
        Cmp_r64_rm64 | Cmp_r32_rm32 => (0x3b, code == Cmp_r64_rm64, First),
        Cmp_rm64_r64 | Cmp_rm32_r32 => (0x39, code == Cmp_rm64_r64, Second),
        Test_rm64_r64 | Test_rm32_r32 => (0x85, code == Test_rm64_r64, Second),
        Mov_rm8_r8 => (0x88, false, Second),
        Test_rm8_r8 => (0x84, false, Second),
        Movsxd_r64_rm32 => (0x63, true, First),
        Movzx_r32_rm8 => (0x0fb6, false, First),
        Movzx_r32_rm16 => (0x0fb7, false, First),
        Mov_rm64_imm32 | Mov_rm32_imm32 => (0xc7, code == Mov_rm64_imm32, Digit(0, 4)),
        Add_rm64_imm8 | Add_rm32_imm8 => (0x83, code == Add_rm64_imm8, Digit(0, 1)),
        Sub_rm64_imm8 | Sub_rm32_imm8 => (0x83, code == Sub_rm64_imm8, Digit(5, 1)),
        Cmp_rm64_imm8 | Cmp_rm32_imm8 => (0x83, code == Cmp_rm64_imm8, Digit(7, 1)),
        Add_rm64_imm32 | Add_rm32_imm32 => (0x81, code == Add_rm64_imm32, Digit(0, 4)),
        Sub_rm64_imm32 | Sub_rm32_imm32 => (0x81, code == Sub_rm64_imm32, Digit(5, 4)),
        Cmp_rm64_imm32 | Cmp_rm32_imm32 => (0x81, code == Cmp_rm64_imm32, Digit(7, 4)),
        Test_rm32_imm32 => (0xf7, false, Digit(0, 4)),
        Mov_rm8_imm8 => (0xc6, false, Digit(0, 1)),
        Cmp_rm8_imm8 => (0x80, false, Digit(7, 1)),
        Test_rm8_imm8 => (0xf6, false, Digit(0, 1)),
        Not_rm64 => (0xf7, true, Digit(2, 0)),
        Nop_rm32 => (0x0f1f, false, Digit(0, 0)),
        _ => return None,
    })
}

/// A general register's number in an encoding. `Register::None` counts as zero.
fn number(register: Register) -> u8 {
    register.full_register().number() as u8
}

/// The `rm` operand: its two bits of the prefix, and the bytes from ModRM on.
struct Rm {
    extension: u8,
    bytes: u64,
    size: usize,
}

impl Rm {
    fn of(instruction: &Instruction, operand: u32, field: u8) -> Option<Self> {
        let field = u64::from(field & 7) << 3;
        if instruction.op_kind(operand) == OpKind::Register {
            let register = number(instruction.op_register(operand));
            return Some(Self {
                extension: register >> 3,
                bytes: 0xc0 | field | u64::from(register & 7),
                size: 1,
            });
        }
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let displacement = i32::try_from(instruction.memory_displacement64() as i64).ok()?;
        let (mode, low, displacement_size) = match number(base) & 7 {
            _ if base == Register::None => (0, 5, 4),
            _ if !base.is_gpr64() => return None,
            low if displacement == 0 && low != 5 => (0, low, 0),
            low if i8::try_from(displacement).is_ok() => (0x40, low, 1),
            low => (0x80, low, 4),
        };
        let (mut bytes, mut size) = (mode | field | u64::from(low), 1);
        if index != Register::None || base == Register::None || low == 4 {
            let scaled = match index {
                Register::None => 4,
                _ => (instruction.memory_index_scale().ilog2() as u8) << 3 | number(index) & 7,
            };
            (bytes, size) = (mode | field | 4 | u64::from(scaled << 3 | low) << 8, 2);
        }
        Some(Self {
            extension: number(index) >> 3 << 1 | number(base) >> 3,
            bytes: bytes | u64::from(displacement as u32) << (8 * size),
            size: size + displacement_size,
        })
    }
}

/// Appends the low `size` bytes of `bytes`.
pub(crate) fn append(code: &mut Vec<u8>, bytes: u64, size: usize) {
    code.extend_from_slice(&bytes.to_le_bytes());
    code.truncate(code.len() - 8 + size);
}

fn common(instruction: &Instruction, code: &mut Vec<u8>) -> Option<()> {
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    let prefixed = instruction.has_lock_prefix()
        || instruction.has_rep_prefix()
        || instruction.has_repne_prefix()
        || instruction.has_segment_prefix();
    if prefixed || is_high_byte(first) || is_high_byte(second) {
        return None;
    }
    let (opcode, wide, field) = match instruction.code() {
        Code::Mov_r64_imm64 => {
            code.extend([0x48 | number(first) >> 3, 0xb8 | number(first) & 7]);
            code.extend(instruction.immediate64().to_le_bytes());
            return Some(());
        }
        Code::Mov_r32_imm32 => {
            code.extend((number(first) >= 8).then_some(0x41));
            code.push(0xb8 | number(first) & 7);
            code.extend(instruction.immediate32().to_le_bytes());
            return Some(());
        }
        Code::VEX_Pext_r64_r64_rm64 => {
            let rm = Rm::of(instruction, 2, number(first))?;
            let extension = number(first) >> 3 << 2 | rm.extension;
            let vector = 0x82 | (!number(second) & 15) << 3;
            code.extend([0xc4, !extension << 5 | 2, vector, 0xf5]);
            append(code, rm.bytes, rm.size);
            return Some(());
        }
        other => form(other)?,
    };
    let (field, operand, immediate) = match field {
        Field::First => (number(first), 1, 0),
        Field::Second => (number(second), 0, 0),
        Field::Digit(digit, size) => (digit, 0, size),
    };
    let rm = Rm::of(instruction, operand, field)?;
    let rex = u8::from(wide) << 3 | field >> 3 << 2 | rm.extension;
    let needs_rex = |register| (Register::SPL..=Register::DIL).contains(&register);
    if rex != 0 || needs_rex(first) || needs_rex(second) {
        code.push(0x40 | rex);
    }
    if opcode > 0xff {
        code.push(0x0f);
    }
    append(code, rm.bytes << 8 | u64::from(opcode as u8), rm.size + 1);
    if immediate != 0 {
        append(code, instruction.immediate(1), immediate);
    }
    Some(())
}

#[derive(Default)]
pub(crate) struct Assembler {
    general: Option<Encoder>,
}

impl Assembler {
    /// Appends the instruction, or returns `None` if it has no encoding.
    pub fn assemble(&mut self, instruction: &Instruction, code: &mut Vec<u8>) -> Option<()> {
        common(instruction, code).or_else(|| {
            let encoder = self.general.get_or_insert_with(|| Encoder::new(64));
            encoder.set_buffer(std::mem::take(code));
            let encoded = encoder.encode(instruction, instruction.ip());
            *code = encoder.take_buffer();
            encoded.map(drop).ok()
        })
    }
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    #[test]
    fn common_forms_decode_to_what_was_assembled() {
        let mut rng = fastrand::Rng::with_seed(1);
        let decode = |bytes: &[u8]| Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..400_000 {
            let mut bytes = [0; 16].map(|_| [0, rng.u8(..), rng.u8(..)][rng.usize(..3)]);
            match rng.u8(..8) {
                0 => bytes[..4].copy_from_slice(&[0xc4, rng.u8(..8) << 5 | 2, 0xaa, 0xf5]),
                1 => bytes[..2].copy_from_slice(&[rng.u8(0x40..0x50), 0x0f]),
                2..6 => bytes[0] = rng.u8(0x40..0x50),
                _ => {}
            }
            let (mut wanted, mut code) = (decode(&bytes), Vec::new());
            let narrow = bytes[..wanted.len()].contains(&0x67);
            if narrow || common(&wanted, &mut code).is_none() {
                continue;
            }
            let got = decode(&code);
            wanted.set_memory_displ_size(got.memory_displ_size());
            if wanted.memory_index() == Register::None {
                wanted.set_memory_index_scale(1);
            }
            assert_eq!((got, got.len()), (wanted, code.len()), "{bytes:02x?}");
            seen.insert(got.code());
        }
        let forms = Code::values().filter(|&code| form(code).is_some());
        assert_eq!(seen.len(), forms.count() + 3);
    }
}
