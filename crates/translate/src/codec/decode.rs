//! Decodes by the tables, to the very instruction that iced-x86 would give.

use iced_x86::{Code, CodeSize, Instruction, OpKind, Register};
use underpass_abi::MAX_INSTRUCTION_SIZE;

use super::form::{Field, Form, slot};
use super::tables::{CHOICES, FORMS, STARTS};

/// What comes before the opcode. The extension bits are ready to be added.
#[derive(Default)]
struct Prefixes {
    is_vex: bool,
    has_rex: bool,
    lock: bool,
    segment: Register,
    map: u8,
    prefix: u8,
    r: u8,
    x: u8,
    b: u8,
    v: u8,
    /// 2 W + L.
    size: u8,
}

fn take(bytes: &mut &[u8]) -> Option<u8> {
    bytes.split_off_first().copied()
}

fn take_signed(bytes: &mut &[u8], size: u8) -> Option<i64> {
    let value = match *bytes.split_off(..usize::from(size))? {
        [] => 0,
        [only] => (only as i8).into(),
        [low, high] => i16::from_le_bytes([low, high]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        ref all => i64::from_le_bytes(all.try_into().ok()?),
    };
    Some(value)
}

impl Prefixes {
    fn take_vex(&mut self, escape: u8, bytes: &mut &[u8]) -> Option<u8> {
        let mut byte = take(bytes)?;
        (self.is_vex, self.map, self.r) = (true, 1, !byte >> 4 & 8);
        if escape == 0xc4 {
            (self.x, self.b, self.map) = (!byte >> 3 & 8, !byte >> 2 & 8, byte & 31);
            byte = take(bytes)?;
            self.size = byte >> 6 & 2;
        }
        (self.v, self.prefix) = (!byte >> 3 & 15, byte & 3);
        self.size |= byte >> 2 & 1;
        take(bytes).filter(|_| self.map <= 3)
    }

    /// Returns the opcode.
    fn take(&mut self, bytes: &mut &[u8]) -> Option<u8> {
        let mut byte = take(bytes)?;
        if let 0xc4 | 0xc5 = byte {
            return self.take_vex(byte, bytes);
        }
        loop {
            match (byte, self.prefix, self.segment) {
                (0x66, 0 | 1, _) => self.prefix = 1,
                (0xf3, 0, _) => self.prefix = 2,
                (0xf2, 0, _) => self.prefix = 3,
                (0xf0, ..) => self.lock = true,
                (0x2e, _, Register::None) => self.segment = Register::CS,
                (0x3e, _, Register::None) => self.segment = Register::DS,
                (0x64, _, Register::None) => self.segment = Register::FS,
                _ => break,
            }
            byte = take(bytes)?;
        }
        if byte & 0xf0 == 0x40 {
            (self.r, self.x, self.b) = (byte << 1 & 8, byte << 2 & 8, byte << 3 & 8);
            (self.has_rex, self.size) = (true, byte >> 2 & 2);
            byte = take(bytes)?;
        }
        if byte != 0x0f {
            // This is no nop.
            return (byte != 0x90 || self.b == 0).then_some(byte);
        }
        (self.map, byte) = match take(bytes)? {
            0x38 => (2, take(bytes)?),
            0x3a => (3, take(bytes)?),
            opcode => (1, opcode),
        };
        Some(byte)
    }

    fn code(&self, opcode: u8, modrm: u8) -> Option<u16> {
        let slot = slot(self.is_vex, self.map, self.prefix, opcode);
        let mut choices = CHOICES[STARTS[slot].into()..STARTS[slot + 1].into()].iter();
        let chosen = choices.find(|choice| {
            let has_modrm = match modrm {
                0xc0.. => choice.registers >> (modrm & 63) & 1 != 0,
                _ => choice.memory >> (modrm >> 3 & 7) & 1 != 0,
            };
            has_modrm && choice.sizes >> self.size & 1 != 0
        });
        Some(chosen?.code)
    }

    fn register(&self, first: u8, number: u8) -> Option<Register> {
        // iced-x86 has the high bytes between the first four low ones and the rest.
        let skips_high = first == Register::AL as u8 && number >= 4 && self.has_rex;
        Register::try_from(usize::from(first + number + 4 * u8::from(skips_high))).ok()
    }

    fn take_address(&self, modrm: u8, bytes: &mut &[u8], it: &mut Instruction) -> Option<()> {
        let (mode, mut base) = (modrm >> 6, modrm & 7);
        let has_sib = base == 4;
        if has_sib {
            let sib = take(bytes)?;
            let index = sib >> 3 & 7 | self.x;
            if index != 4 {
                it.set_memory_index(Register::RAX + u32::from(index));
            }
            it.set_memory_index_scale(1 << (sib >> 6));
            base = sib & 7;
        }
        let (base, size) = match (mode, base) {
            (0, 5) if has_sib => (Register::None, 4),
            (0, 5) => (Register::RIP, 4),
            _ => (Register::RAX + u32::from(base | self.b), mode * mode),
        };
        it.set_memory_base(base);
        it.set_memory_displacement64(take_signed(bytes, size)? as u64);
        it.set_memory_displ_size(if size == 4 { 8 } else { size.into() });
        Some(())
    }
}

fn take_operands(
    (form, prefixes): (&Form, &Prefixes),
    [opcode, modrm]: [u8; 2],
    bytes: &mut &[u8],
    it: &mut Instruction,
) -> Option<()> {
    let (mut uses_v, mut has_memory) = (false, false);
    for (operand, &(field, number)) in (0..).zip(&form.operands) {
        let encoded = match field {
            Field::None => break,
            Field::Reg => modrm >> 3 & 7 | prefixes.r,
            Field::Rm if modrm >= 0xc0 => modrm & 7 | prefixes.b,
            Field::Opcode => opcode & 7 | prefixes.b,
            Field::Implied => 0,
            Field::Vvvv => {
                uses_v = true;
                prefixes.v
            }
            Field::Rm => {
                has_memory = true;
                it.set_op_kind(operand, OpKind::Memory);
                prefixes.take_address(modrm, bytes, it)?;
                continue;
            }
            Field::One => {
                it.set_op_kind(operand, OpKind::Immediate8);
                it.set_immediate8(1);
                continue;
            }
            Field::Branch(size) => {
                it.set_op_kind(operand, OpKind::NearBranch64);
                it.set_near_branch64(take_signed(bytes, size)? as u64);
                continue;
            }
            Field::String | Field::Immediate(_) => {
                it.set_op_kind(operand, OpKind::try_from(usize::from(number)).ok()?);
                if let Field::Immediate(size) = field {
                    let value = take_signed(bytes, size)? as u64;
                    match it.op_kind(operand) {
                        OpKind::Immediate8 => it.set_immediate8(value as u8),
                        OpKind::Immediate16 => it.set_immediate16(value as u16),
                        _ => it.set_immediate_u64(operand, value),
                    }
                }
                continue;
            }
        };
        it.set_op_register(operand, prefixes.register(number, encoded)?);
    }
    let locks_well = !prefixes.lock || (form.can_lock && has_memory);
    (locks_well && (uses_v || prefixes.v == 0)).then_some(())
}

/// `None` for what the tables lack, and for what is invalid or cut short.
pub(super) fn by_table(all: &[u8], ip: u64) -> Option<Instruction> {
    let all = &all[..all.len().min(MAX_INSTRUCTION_SIZE)];
    let (mut bytes, mut prefixes) = (all, Prefixes::default());
    let opcode = prefixes.take(&mut bytes)?;
    let modrm = bytes.first().copied().unwrap_or(0);
    let code = usize::from(prefixes.code(opcode, modrm)?);
    let form = FORMS[code].as_ref()?;
    if form.modrm.is_some() {
        take(&mut bytes)?;
    }

    let mut it = Instruction::new();
    it.set_code(Code::try_from(code).ok()?);
    it.set_code_size(CodeSize::Code64);
    it.set_segment_prefix(prefixes.segment);
    it.set_has_lock_prefix(prefixes.lock);
    if prefixes.prefix >= 2 && prefixes.prefix != form.prefix {
        it.set_has_rep_prefix(prefixes.prefix == 2);
        it.set_has_repne_prefix(prefixes.prefix == 3);
    }
    take_operands((form, &prefixes), [opcode, modrm], &mut bytes, &mut it)?;

    let length = all.len() - bytes.len();
    let next_ip = ip.wrapping_add(length as u64);
    it.set_len(length);
    it.set_next_ip(next_ip);
    if it.op0_kind() == OpKind::NearBranch64 {
        it.set_near_branch64(it.near_branch64().wrapping_add(next_ip));
    } else if it.memory_base() == Register::RIP {
        it.set_memory_displacement64(it.memory_displacement64().wrapping_add(next_ip));
    }
    Some(it)
}
