//! Finds every allowed form, by decoding each canonical encoding with iced-x86.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{
    Code, CpuidFeature, Decoder, DecoderOptions, Encoder, EncodingKind, FlowControl, Instruction,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use crate::policy;

pub type Flags = BTreeSet<&'static str>;

/// What one instruction does, in the terms of the verifier's table.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Effects {
    pub imm_size: usize,
    pub implicit: u8,
    pub flags: Flags,
}

/// One instruction under one key, and the encodings that select it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Form {
    pub digits: u8,
    pub rms: u8,
    pub sizes: u8,
    pub effects: Effects,
}

/// The bytes up to and including the opcode, if the key has this W and L.
fn opening(key: u16, w: u8, l: u8) -> Option<Vec<u8>> {
    let (map, pp) = ((key >> 10 & 3) as u8, (key >> 8 & 3) as u8);
    let mut bytes = match (key >> 12, map, l) {
        (0, _, 0) => {
            let prefix: &[u8] = [&[][..], &[0x66], &[0xf3], &[0xf2]][usize::from(pp)];
            let rex: &[u8] = [&[][..], &[0x48]][usize::from(w)];
            let escape: &[u8] = [&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(map)];
            [prefix, rex, escape].concat()
        }
        (1, 1, 0..2) if w == 0 => vec![0xc5, 0xf8 | l << 2 | pp],
        (1, 1.., 0..2) => vec![0xc4, 0xe0 | map, w << 7 | 0x78 | l << 2 | pp],
        (2, 1.., _) => vec![0x62, 0xf0 | map, w << 7 | 0x7c | pp, l << 5 | 0x08],
        _ => return None,
    };
    bytes.push(key as u8);
    Some(bytes)
}

/// The instruction, with the size of its immediates, if iced-x86 would encode it just so.
fn canonical(key: u16, bytes: &[u8], encoder: &mut Encoder) -> Option<(Instruction, usize)> {
    let mut decoder = Decoder::new(64, bytes, DecoderOptions::NONE);
    let instruction = decoder.decode();
    let info = instruction.op_code();
    let encoding = [EncodingKind::Legacy, EncodingKind::VEX, EncodingKind::EVEX];
    let opcode = info.op_code() >> (8 * (info.op_code_len().max(1) - 1));
    let in_opcode = if info.op_kinds().iter().any(|kind| is(kind, "_opcode")) {
        7
    } else {
        0
    };
    let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    if instruction.is_invalid()
        // A key whose opcode is a prefix or an escape decodes as some other key.
        || instruction.encoding() != encoding[usize::from(key >> 12)]
        || info.table() as u16 != key >> 10 & 3
        || opcode | in_opcode != u32::from(key & 0xff) | in_opcode
        || instruction.has_lock_prefix()
        || (repeats && !instruction.is_string_instruction())
        || info.op_kinds().iter().any(|kind| is(kind, "mem_offs"))
        || !policy::allows(&instruction)
    {
        return None;
    }
    encoder.encode(&instruction, 0).ok()?;
    let immediates = decoder.get_constant_offsets(&instruction).immediate_size();
    let register_in_immediate = info.op_kinds().iter().any(|kind| is(kind, "_is4"));
    (encoder.take_buffer() == bytes[..instruction.len()])
        .then_some((instruction, immediates + usize::from(register_in_immediate)))
}

/// iced-x86 names each kind of operand after the field that encodes it.
fn is(kind: &iced_x86::OpCodeOperandKind, suffix: &str) -> bool {
    // An x87 register is in ModRM, whatever its kind is called.
    *kind != iced_x86::OpCodeOperandKind::sti_opcode && format!("{kind:?}").ends_with(suffix)
}

fn add_effects(effects: &mut Effects, instruction: &Instruction) {
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(instruction);
    let mut explicit = vec![instruction.memory_base()];
    let mut set = |flag: &'static str, holds: bool| {
        if holds {
            effects.flags.insert(flag);
        }
    };
    for (operand, kind) in (0..).zip(instruction.op_code().op_kinds()) {
        let register = instruction.op_register(operand);
        // iced-x86 marks both operands of `xor eax, eax`, and the first is enough.
        let source =
            operand == 1 && matches!(instruction.mnemonic(), Mnemonic::Sub | Mnemonic::Xor);
        let read = matches!(info.op_access(operand), OpAccess::Read | OpAccess::CondRead);
        let written = !read && !source;
        set("UP_V_USED", is(kind, "_vvvv"));
        set("UP_RM_IN_OP", is(kind, "_opcode"));
        match instruction.op_kind(operand) {
            OpKind::Memory => set("UP_MEM", true),
            OpKind::MemorySegRSI => set("UP_AT_SI", true),
            OpKind::MemoryESRDI => set("UP_AT_DI", true),
            OpKind::Register if register.is_gpr() => {
                let [named, writes, byte] = if is(kind, "_reg") {
                    ["UP_REG", "UP_REG_W", "UP_REG_8"]
                } else if is(kind, "_vvvv") {
                    ["UP_V", "UP_V_W", "UP_V_8"]
                } else if ["_rm", "_or_mem", "_opcode"]
                    .iter()
                    .any(|end| is(kind, end))
                {
                    ["UP_RM", "UP_RM_W", "UP_RM_8"]
                } else {
                    continue;
                };
                set(named, true);
                set(writes, written);
                set(byte, register.is_gpr8());
                explicit.push(register.full_register());
            }
            _ => {}
        }
    }

    let features = instruction.cpuid_features();
    let x87 = instruction.mnemonic() == Mnemonic::Wait
        || format!("{:?}", instruction.mnemonic()).starts_with('F')
        || features.contains(&CpuidFeature::FPU);
    let mxcsr = format!("{:?}", instruction.mnemonic()).ends_with("mxcsr");
    let other_registers = info
        .used_registers()
        .iter()
        .any(|used| !used.register().is_gpr() && !used.register().is_segment_register());
    let sse = instruction.encoding() != EncodingKind::Legacy
        && !features
            .iter()
            .all(|f| [CpuidFeature::BMI1, CpuidFeature::BMI2].contains(f))
        || format!("{:?}", instruction.code()).contains("xmm");
    set("UP_X87", x87);
    let form = instruction.op_code();
    set(
        "UP_ROUNDS",
        form.can_use_rounding_control() || form.can_suppress_all_exceptions(),
    );
    set("UP_FPU", x87 || mxcsr || other_registers || sse);
    set("UP_LOCK", instruction.op_code().can_use_lock_prefix());
    set(
        "UP_REP",
        instruction.has_rep_prefix() || instruction.has_repne_prefix(),
    );
    set(
        "UP_NO_ACCESS",
        matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Nop),
    );
    set("UP_BIT_OFFSET", crate::policy::has_bit_offset(instruction));
    set("UP_JUMP", instruction.flow_control() != FlowControl::Next);
    set(
        "UP_BRANCH",
        instruction.flow_control() == FlowControl::ConditionalBranch,
    );

    // An encoded operand can hide an implicit one, but not in every sample of the form.
    for used in info.used_registers() {
        let register = used.register().full_register();
        if register.is_gpr() && !explicit.contains(&register) {
            assert!(register < Register::R8, "{instruction} uses {register:?}");
            effects.implicit |= 1 << register.number();
        }
    }
}

pub fn forms(key: u16) -> BTreeMap<Code, Form> {
    let mut found = BTreeMap::<Code, Form>::new();
    let mut encoder = Encoder::new(64);
    for (w, l) in [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2)] {
        let Some(opening) = opening(key, w, l) else {
            continue;
        };
        // Memory at (%rax) or (%rbx), then each register.
        for modrm in (0..0x40)
            .filter(|modrm| [0, 3].contains(&(modrm & 7)))
            .chain(0xc0..=0xff)
        {
            let bytes = [&opening[..], &[modrm], &[0; 8]].concat();
            let Some((instruction, imm_size)) = canonical(key, &bytes, &mut encoder) else {
                continue;
            };
            let form = found.entry(instruction.code()).or_default();
            form.sizes |= 1 << (4 * w + l);
            form.effects.imm_size = imm_size;
            add_effects(&mut form.effects, &instruction);
            let has_modrm = instruction.len() > opening.len() + imm_size;
            if has_modrm {
                form.digits |= 1 << (modrm >> 3 & 7);
                form.rms |= u8::from(modrm >= 0xc0) << (modrm & 7);
            }
        }
    }
    found
}
