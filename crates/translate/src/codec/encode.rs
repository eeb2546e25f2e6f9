//! Encodes by the tables.

use iced_x86::{Code, Instruction, OpKind, Register};

use super::form::{Field, Form};
use super::tables::FORMS;
use crate::registers::is_high_byte;

const REX: u8 = 0x40;

/// An instruction's operands, as the bits that stand for them.
#[derive(Default)]
struct Bits {
    /// Its low three bits serve VEX too.
    rex: u8,
    has_high_byte: bool,
    in_opcode: u8,
    v: u8,
    modrm: u8,
    sib: Option<u8>,
    /// Each a value and its size.
    displacement: (u64, u8),
    immediate: (u64, u8),
}

impl Bits {
    /// The low three bits of a register's number. The fourth goes to this bit of REX.
    #[inline(always)]
    fn number(&mut self, register: Register, extension: u8) -> u8 {
        let mut number = register.number() as u8;
        self.has_high_byte |= is_high_byte(register);
        if (Register::SPL..=Register::R15L).contains(&register) {
            number -= 4;
            self.rex |= REX;
        }
        self.rex |= (number >> 3) * (REX | extension);
        number & 7
    }

    #[inline(always)]
    fn address(&mut self, it: &Instruction) -> Option<()> {
        let (base, index) = (it.memory_base(), it.memory_index());
        let displacement = i32::try_from(it.memory_displacement64() as i64).ok()?;
        let is_plain = |register: Register| register == Register::None || register.is_gpr64();
        (is_plain(base) && is_plain(index) && index != Register::RSP).then_some(())?;
        let low = if base == Register::None {
            5
        } else {
            self.number(base, 1)
        };
        let (mode, size) = match i8::try_from(displacement) {
            _ if base == Register::None => (0, 4),
            Ok(0) if low != 5 && it.memory_displ_size() == 0 => (0, 0),
            Ok(_) => (1, 1),
            Err(_) => (2, 4),
        };
        self.displacement = (displacement as u64, size);
        self.sib = match index {
            Register::None if low != 4 && base != Register::None => None,
            Register::None => Some(4 << 3 | low),
            _ => Some(
                (it.memory_index_scale().ilog2() as u8) << 6 | self.number(index, 2) << 3 | low,
            ),
        };
        self.modrm |= mode << 6 | self.sib.map_or(low, |_| 4);
        Some(())
    }

    #[inline(always)]
    fn of(form: &Form, it: &Instruction) -> Option<Self> {
        let mut bits = Self::default();
        for (operand, &(field, first)) in (0..).zip(&form.operands) {
            let register = it.op_register(operand);
            let class = if first == Register::AL as u8 { 20 } else { 16 };
            let is_of_class = (register as u8).wrapping_sub(first) < class;
            match field {
                Field::None => break,
                Field::Rm if it.op_kind(operand) == OpKind::Memory => bits.address(it)?,
                Field::Rm if is_of_class && first != 0 => {
                    bits.modrm |= 0xc0 | bits.number(register, 1)
                }
                Field::Reg if is_of_class => bits.modrm |= bits.number(register, 4) << 3,
                Field::Opcode if is_of_class => bits.in_opcode = bits.number(register, 1),
                Field::Vvvv if is_of_class => bits.v = register.number() as u8,
                Field::Implied if register as u8 == first => {}
                Field::Immediate(size) => bits.immediate = (it.immediate(operand), size),
                Field::One | Field::String => {}
                _ => return None,
            }
        }
        bits.rex |= u8::from(form.w) * (REX | 8);
        (bits.rex == 0 || !bits.has_high_byte).then_some(bits)
    }
}

/// An instruction's bytes so far, and room for a whole word after them.
#[derive(Default)]
struct Bytes {
    all: [u8; 32],
    length: usize,
}

impl Bytes {
    #[inline(always)]
    fn put(&mut self, is_wanted: bool, byte: u8) {
        self.all[self.length % 16] = byte;
        self.length += usize::from(is_wanted);
    }

    #[inline(always)]
    fn put_number(&mut self, (value, size): (u64, u8)) {
        self.all[self.length % 16..][..8].copy_from_slice(&value.to_le_bytes());
        self.length += usize::from(size);
    }
}

#[inline(always)]
fn by_form(form: Code, it: &Instruction, code: &mut Vec<u8>) -> Option<()> {
    let form = FORMS[form as usize].as_ref()?;
    let (bits, mut bytes) = (Bits::of(form, it)?, Bytes::default());
    let last = (!bits.v & 15) << 3 | u8::from(form.l) << 2 | form.prefix;
    bytes.put(it.segment_prefix() == Register::FS, 0x64);
    if !form.is_vex {
        bytes.put(it.has_lock_prefix(), 0xf0);
        bytes.put(form.is_narrow || form.prefix == 1, 0x66);
        bytes.put(it.has_rep_prefix() || form.prefix == 2, 0xf3);
        bytes.put(it.has_repne_prefix() || form.prefix == 3, 0xf2);
        bytes.put(bits.rex != 0, bits.rex);
        bytes.put(form.map > 0, 0x0f);
        bytes.put(form.map > 1, 0x34 + 2 * form.map);
    } else if form.map == 1 && bits.rex & 0b1011 == 0 {
        bytes.put(true, 0xc5);
        bytes.put(true, (!bits.rex & 4) << 5 | last);
    } else {
        bytes.put(true, 0xc4);
        bytes.put(true, !bits.rex << 5 | form.map);
        bytes.put(true, u8::from(form.w) << 7 | last);
    }
    bytes.put(true, form.opcode | bits.in_opcode);
    bytes.put(form.modrm.is_some(), form.modrm.unwrap_or(0) | bits.modrm);
    bytes.put(bits.sib.is_some(), bits.sib.unwrap_or(0));
    bytes.put_number(bits.displacement);
    bytes.put_number(bits.immediate);
    (bytes.length < 16).then_some(())?;
    // A copy of a fixed length spares a call of `memcpy`.
    let end = code.len() + bytes.length;
    code.extend_from_slice(&bytes.all[..16]);
    code.truncate(end);
    Some(())
}

/// `None` for what the tables lack, a branch, a segment but `%fs`, and operands that do not fit the form.
pub(super) fn by_table(it: &Instruction, code: &mut Vec<u8>) -> Option<()> {
    matches!(it.segment_prefix(), Register::None | Register::FS).then_some(())?;
    // Most of what the passes add is one of these, for which the compiler works the form out.
    match it.code() {
        Code::Mov_r64_rm64 => by_form(Code::Mov_r64_rm64, it, code),
        Code::Mov_rm64_r64 => by_form(Code::Mov_rm64_r64, it, code),
        Code::Mov_rm32_imm32 => by_form(Code::Mov_rm32_imm32, it, code),
        Code::Mov_r64_imm64 => by_form(Code::Mov_r64_imm64, it, code),
        Code::Lea_r64_m => by_form(Code::Lea_r64_m, it, code),
        Code::Cmp_r64_rm64 => by_form(Code::Cmp_r64_rm64, it, code),
        Code::And_r64_rm64 => by_form(Code::And_r64_rm64, it, code),
        other => by_form(other, it, code),
    }
}
