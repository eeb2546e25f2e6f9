//! Asks iced-x86 how the common instructions are encoded, and writes that down for `src/codec`.

#[expect(dead_code, reason = "the fields are only printed")]
#[path = "src/codec/form.rs"]
mod form;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use form::{Choice, Field, Form, Operand, SLOTS, slot};
use iced_x86::{
    Code, Decoder, DecoderOptions, EncodingKind, MandatoryPrefix, OpCodeOperandKind, OpKind,
    Register,
};

fn operand(kind: OpCodeOperandKind) -> Option<Operand> {
    use OpCodeOperandKind::*;
    let name = format!("{kind:?}");
    let class = match name.split('_').next()? {
        "r8" => Register::AL,
        "r16" => Register::AX,
        "r32" => Register::EAX,
        "r64" => Register::RAX,
        "xmm" => Register::XMM0,
        "ymm" => Register::YMM0,
        _ => Register::None,
    };
    let implied = |register: Register| (Field::Implied, register as u8);
    let immediate = |size, kind: OpKind| (Field::Immediate(size), kind as u8);
    Some(match kind {
        mem => (Field::Rm, 0),
        al => implied(Register::AL),
        cl => implied(Register::CL),
        ax => implied(Register::AX),
        eax => implied(Register::EAX),
        rax => implied(Register::RAX),
        imm8_const_1 => (Field::One, 0),
        imm8 => immediate(1, OpKind::Immediate8),
        imm8sex16 => immediate(1, OpKind::Immediate8to16),
        imm8sex32 => immediate(1, OpKind::Immediate8to32),
        imm8sex64 => immediate(1, OpKind::Immediate8to64),
        imm16 => immediate(2, OpKind::Immediate16),
        imm32 => immediate(4, OpKind::Immediate32),
        imm32sex64 => immediate(4, OpKind::Immediate32to64),
        imm64 => immediate(8, OpKind::Immediate64),
        br64_1 => (Field::Branch(1), 0),
        br64_4 => (Field::Branch(4), 0),
        seg_rSI => (Field::String, OpKind::MemorySegRSI as u8),
        es_rDI => (Field::String, OpKind::MemoryESRDI as u8),
        _ if class == Register::None => return Option::None,
        _ => match name.split_once('_')?.1 {
            "reg" => (Field::Reg, class as u8),
            "rm" | "or_mem" => (Field::Rm, class as u8),
            "opcode" => (Field::Opcode, class as u8),
            "vvvv" => (Field::Vvvv, class as u8),
            _ => return Option::None,
        },
    })
}

fn form(code: Code) -> Option<Form> {
    let info = code.op_code();
    let is_vex = info.encoding() == EncodingKind::VEX;
    let is_common = info.is_instruction()
        && info.mode64()
        && (is_vex || info.encoding() == EncodingKind::Legacy)
        && info.decoder_option() == 0
        && info.table() as u8 <= 3
        && info.address_size().is_multiple_of(64)
        && info.op_count() <= 4
        && !info.fwait()
        && !(info.op_code_len() == 2 && matches!(info.op_code() >> 8, 0xa6 | 0xa7))
        && !info.is_reserved_nop()
        && !matches!(code, Code::Enterq_imm16_imm8 | Code::Enterw_imm16_imm8)
        && !matches!(
            code,
            Code::Extrq_xmm_imm8_imm8 | Code::Insertq_xmm_xmm_imm8_imm8
        );
    is_common.then_some(())?;
    let mut operands = [(Field::None, 0); 4];
    for (place, &kind) in operands.iter_mut().zip(info.op_kinds()) {
        *place = operand(kind)?;
    }
    let [first, second] = (info.op_code() as u16).to_be_bytes();
    let names_modrm = operands
        .iter()
        .any(|it| matches!(it.0, Field::Reg | Field::Rm));
    let modrm = match (info.op_code_len(), info.group_index()) {
        _ if info.is_rm_group() => return None,
        (2, _) => Some(second),
        (_, -1) => names_modrm.then_some(0),
        (_, digit) => Some(if names_modrm { 0 } else { 0xc0 } | (digit as u8) << 3),
    };
    Some(Form {
        is_vex,
        map: info.table() as u8,
        prefix: match info.mandatory_prefix() {
            MandatoryPrefix::P66 => 1,
            MandatoryPrefix::PF3 => 2,
            MandatoryPrefix::PF2 => 3,
            _ => 0,
        },
        is_narrow: info.operand_size() == 16,
        w: if is_vex {
            info.w() == 1
        } else {
            info.operand_size() == 64 && !info.default_op_size64()
        },
        l: info.l() == 1,
        opcode: if info.op_code_len() == 2 {
            first
        } else {
            second
        },
        modrm,
        can_lock: info.can_use_lock_prefix(),
        operands,
    })
}

/// The bytes up to the opcode, where `size` is 2 W + L.
fn opening(is_vex: bool, map: u8, prefix: u8, size: u8) -> Vec<u8> {
    if is_vex {
        return vec![
            0xc4,
            0xe0 | map,
            (size >> 1) << 7 | 0x78 | (size & 1) << 2 | prefix,
        ];
    }
    let prefix = [&[][..], &[0x66], &[0xf3], &[0xf2]][usize::from(prefix)];
    let escape = [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(map)];
    [prefix, &[0x40 | (size >> 1) << 3], escape].concat()
}

/// Decodes one opcode with every ModRM and size.
fn choices(forms: &[Option<Form>], is_vex: bool, map: u8, prefix: u8, opcode: u8) -> Vec<Choice> {
    let mut choices = Vec::<Choice>::new();
    for size in (0..4).filter(|size| is_vex || size & 1 == 0) {
        let mut bytes = [
            opening(is_vex, map, prefix, size),
            vec![opcode, 0],
            vec![0; 12],
        ]
        .concat();
        let position = bytes.len() - 13;
        let mut found = BTreeMap::<u16, (u64, u8)>::new();
        for modrm in (0..8).map(|digit| digit << 3).chain(0xc0..=0xff) {
            bytes[position] = modrm;
            let code = Decoder::new(64, &bytes, DecoderOptions::NONE)
                .decode()
                .code();
            let is_here = |form: Form| {
                let in_opcode = form.operands.iter().any(|it| it.0 == Field::Opcode);
                let first = if in_opcode { opcode & !7 } else { opcode };
                (form.is_vex, form.map, form.opcode) == (is_vex, map, first)
            };
            if forms[code as usize].is_some_and(is_here) {
                let (registers, memory) = found.entry(code as u16).or_default();
                match modrm {
                    0xc0.. => *registers |= 1 << (modrm & 63),
                    _ => *memory |= 1 << (modrm >> 3),
                }
            }
        }
        for (code, (registers, memory)) in found {
            let fresh = Choice {
                registers,
                memory,
                sizes: 1 << size,
                code,
            };
            let is_alike = |it: &&mut Choice| {
                Choice {
                    sizes: 1 << size,
                    ..**it
                } == fresh
            };
            match choices.iter_mut().find(is_alike) {
                Some(alike) => alike.sizes |= fresh.sizes,
                None => choices.push(fresh),
            }
        }
    }
    choices
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/codec/form.rs");
    let forms = Vec::from_iter(Code::values().map(form));
    let (mut starts, mut all) = (Vec::new(), Vec::new());
    for number in 0..SLOTS {
        let [high, opcode] = (number as u16).to_be_bytes();
        let (is_vex, map, prefix) = (high >> 4 == 1, high >> 2 & 3, high & 3);
        assert_eq!(slot(is_vex, map, prefix, opcode), number);
        starts.push(all.len());
        all.extend(choices(&forms, is_vex, map, prefix, opcode));
    }
    starts.push(all.len());
    let forms = format!("{forms:?}").replace("(None, 0)", "(Field::None, 0)");
    let (codes, count) = (Code::values().len(), all.len());
    let text = format!(
        "pub static FORMS: [Option<Form>; {codes}] = {forms};
        pub static STARTS: [u16; SLOTS + 1] = {starts:?};
        pub static CHOICES: [Choice; {count}] = {all:?};"
    );
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("tables.rs"),
        text,
    )?)
}
