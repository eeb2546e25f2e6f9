//! Encodes by the tables.

use iced_x86::{Instruction, OpKind, Register};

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

fn append(code: &mut Vec<u8>, (value, size): (u64, u8)) {
    if size > 0 {
        code.extend_from_slice(&value.to_le_bytes());
        code.truncate(code.len() - 8 + usize::from(size));
    }
}

fn legacy_opening(form: &Form, it: &Instruction, rex: u8, code: &mut Vec<u8>) {
    let mut put = |is_wanted: bool, byte| {
        if is_wanted {
            code.push(byte);
        }
    };
    put(it.has_lock_prefix(), 0xf0);
    put(form.is_narrow || form.prefix == 1, 0x66);
    put(it.has_rep_prefix() || form.prefix == 2, 0xf3);
    put(it.has_repne_prefix() || form.prefix == 3, 0xf2);
    put(rex != 0, rex);
    put(form.map > 0, 0x0f);
    put(form.map > 1, 0x34 + 2 * form.map);
}

/// `None` for what the tables lack, a branch, a segment, and operands that do not fit the form.
pub(super) fn by_table(it: &Instruction, code: &mut Vec<u8>) -> Option<()> {
    let form = FORMS[it.code() as usize].as_ref();
    let form = form.filter(|_| it.segment_prefix() == Register::None)?;
    let bits = Bits::of(form, it)?;
    let last = (!bits.v & 15) << 3 | u8::from(form.l) << 2 | form.prefix;
    match form.is_vex {
        false => legacy_opening(form, it, bits.rex, code),
        true if form.map == 1 && bits.rex & 0b1011 == 0 => {
            code.extend([0xc5, (!bits.rex & 4) << 5 | last])
        }
        true => code.extend([
            0xc4,
            !bits.rex << 5 | form.map,
            u8::from(form.w) << 7 | last,
        ]),
    }
    code.push(form.opcode | bits.in_opcode);
    if let Some(fixed) = form.modrm {
        code.push(fixed | bits.modrm);
    }
    if let Some(sib) = bits.sib {
        code.push(sib);
    }
    append(code, bits.displacement);
    append(code, bits.immediate);
    Some(())
}
