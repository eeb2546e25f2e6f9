//! Decodes and encodes instructions.
//!
//! iced-x86 takes four million instructions to set up its decoder, and as many for its encoder,
//! which is more than a short command can repay. So the legacy and VEX forms go by tables that it
//! has filled at build time, and it is set up only for the first instruction that they lack.

mod decode;
mod encode;
mod form;

#[allow(clippy::all)]
mod tables {
    use super::form::Field::{Branch, Immediate, Implied, One, Opcode, Reg, Rm, String, Vvvv};
    use super::form::{Choice, Field, Form, SLOTS};

    include!(concat!(env!("OUT_DIR"), "/tables.rs"));
}

use iced_x86::{Decoder, DecoderOptions, Encoder, Instruction};

pub(crate) fn decode(bytes: &[u8], ip: u64) -> Instruction {
    let slowly = || Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE).decode();
    decode::by_table(bytes, ip).unwrap_or_else(slowly)
}

/// Appends the instruction, or returns `None` if it has no encoding.
pub(crate) fn encode(instruction: &Instruction, code: &mut Vec<u8>) -> Option<()> {
    encode::by_table(instruction, code).or_else(|| {
        let mut encoder = Encoder::new(64);
        encoder.encode(instruction, 0).ok()?;
        code.extend(encoder.take_buffer());
        Some(())
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use fastrand::Rng;
    use iced_x86::Code;

    use super::*;

    fn random_bytes(rng: &mut Rng) -> Vec<u8> {
        let prefixes = [0x66, 0x66, 0xf2, 0xf3, 0xf0, 0x2e, 0x3e, 0x64, 0x65, 0x67];
        let mut bytes =
            Vec::from_iter((0..rng.u8(..7).saturating_sub(3)).map(|_| prefixes[rng.usize(..10)]));
        bytes.extend(rng.bool().then(|| rng.u8(0x40..0x50)));
        match rng.u8(..8) {
            0 => bytes = vec![0xc5, rng.u8(..) | (0x78 * rng.u8(..2))],
            1 => bytes = vec![0xc4, rng.u8(..) & 0xe3, rng.u8(..) | (0x78 * rng.u8(..2))],
            2 => bytes.extend([0x0f, [0x38, 0x3a][rng.usize(..2)]]),
            3 | 4 => bytes.push(0x0f),
            _ => {}
        }
        bytes.extend((0..rng.usize(1..40).min(16)).map(|_| rng.u8(..)));
        bytes
    }

    /// What iced-x86 keeps above a short immediate differs between its handlers, and means nothing.
    fn slowly(bytes: &[u8]) -> Instruction {
        let mut it = Decoder::with_ip(64, bytes, 0x7000, DecoderOptions::NONE).decode();
        for operand in 0..it.op_count() {
            if let Ok(value) = it.try_immediate(operand) {
                it.set_immediate_u64(operand, value);
            }
        }
        it
    }

    #[test]
    fn the_tables_agree_with_iced() {
        let (mut rng, mut decoded, mut encoded) =
            (Rng::with_seed(1), BTreeSet::new(), BTreeSet::new());
        for _ in 0..4_000_000 {
            let bytes = random_bytes(&mut rng);
            let Some(ours) = decode::by_table(&bytes, 0x7000) else {
                continue;
            };
            let theirs = slowly(&bytes);
            assert!(
                ours.eq_all_bits(&theirs),
                "{bytes:02x?}\n{ours:?}\n{theirs:?}"
            );
            decoded.insert(ours.code());

            let mut code = Vec::new();
            if encode::by_table(&ours, &mut code).is_some() {
                let mut again = slowly(&code);
                assert_eq!(again.len(), code.len(), "{bytes:02x?} as {code:02x?}");
                again.set_memory_displ_size(ours.memory_displ_size());
                if again.memory_index() == iced_x86::Register::None {
                    again.set_memory_index_scale(ours.memory_index_scale());
                }
                assert_eq!(again, ours, "{bytes:02x?} as {code:02x?}");
                encoded.insert(ours.code());
            }
        }
        assert!(
            decoded.len() > 1_800 && encoded.len() > 1_700,
            "{}",
            encoded.len()
        );
        assert!(encoded.contains(&Code::VEX_Pext_r64_r64_rm64));
    }

    #[test]
    fn what_compilers_pad_and_mark_code_with_is_in_the_tables() {
        let cases: [&[u8]; 5] = [
            &[0xf3, 0x0f, 0x1e, 0xfa],
            &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x3e, 0xff, 0xe0],
            &[0xf2, 0xff, 0x25, 0, 0, 0, 0],
            &[0x66, 0x90],
        ];
        for bytes in cases {
            assert_eq!(
                decode::by_table(bytes, 0).map(|it| it.len()),
                Some(bytes.len())
            );
        }
    }
}
