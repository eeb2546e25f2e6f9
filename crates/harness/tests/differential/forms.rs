//! One example of every form on the allow list, found by asking the verifier's decoder.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use iced_x86::{Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic, OpKind};
use underpass_verifier::sys::{UP_FPU, UP_JUMP, UP_X87};

use crate::reads_the_machine;

#[derive(Default)]
pub struct Catalogue {
    pub all: Vec<Instruction>,
    /// Those fit for sequences, in groups, so that vector forms do not crowd out the rest.
    pub integer: Vec<Instruction>,
    pub string: Vec<Instruction>,
    pub x87: Vec<Instruction>,
    pub vector: Vec<Instruction>,
}

pub fn has_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Every choice of encoding, map, mandatory prefix, W and L.
fn openings() -> Vec<Vec<u8>> {
    let mut openings = Vec::new();
    for (map, escape) in (0..).zip([&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]]) {
        for (pp, prefix) in (0..).zip([&[][..], &[0x66], &[0xf3], &[0xf2]]) {
            for (w, rex) in (0..).zip([&[][..], &[0x48]]) {
                openings.push([prefix, rex, escape].concat());
                openings
                    .extend((0..2).map(|l| vec![0xc4, 0xe0 | map, w << 7 | 0x78 | l << 2 | pp]));
                openings
                    .extend((0..3).map(|l| vec![0x62, 0xf0 | map, w << 7 | 0x7c | pp, l << 5 | 8]));
            }
        }
    }
    openings
}

pub static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let mut found = BTreeMap::new();
    for opening in openings() {
        let mut bytes = [&opening[..], &[0; 12]].concat();
        for opcode in 0..=0xff {
            for modrm in (0..0x40).step_by(8).chain(0xc0..=0xff) {
                bytes[opening.len()..][..2].copy_from_slice(&[opcode, modrm]);
                let Some(listed) = underpass_verifier::decode(&bytes) else {
                    continue;
                };
                let form = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
                // The opcode byte may have been a prefix.
                if listed.key as u8 == opcode && !form.is_invalid() {
                    let repeats = (form.has_rep_prefix(), form.has_repne_prefix());
                    let key = (form.code(), has_memory(&form), repeats);
                    found.entry(key).or_insert((form, listed.flags));
                }
            }
        }
    }

    let mut catalogue = Catalogue::default();
    for (form, flags) in found.into_values() {
        // Compilers do not emit it, and the translator keeps it for itself.
        if form.mnemonic() == Mnemonic::Jrcxz {
            continue;
        }
        catalogue.all.push(form);
        let absent = form.encoding() == EncodingKind::EVEX && !is_x86_feature_detected!("avx512f");
        match flags {
            _ if absent || flags & UP_JUMP != 0 || reads_the_machine(form.mnemonic()) => {}
            _ if form.is_string_instruction() => catalogue.string.push(form),
            _ if flags & UP_X87 != 0 => catalogue.x87.push(form),
            _ if flags & UP_FPU != 0 => catalogue.vector.push(form),
            _ => catalogue.integer.push(form),
        }
    }
    catalogue
});
