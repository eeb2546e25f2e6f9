//! Operands that are likelier than chance to be edge cases.

use std::arch::x86_64::{__cpuid_count, _xgetbv};
use std::sync::LazyLock;

use fastrand::Rng;
use underpass_harness::Fpu;

use crate::memory::{BASES, DATA_SIZE, data_address};

/// Where an access is sent to make it fault.
#[derive(Clone, Copy, Debug)]
pub enum Bad {
    At(u64),
    /// A valid address with this bit set, which a careless mask would clear.
    Bit(u32),
    /// This far from the end of the data, so that wide accesses and strings fault halfway.
    BeforeEnd(u64),
}

pub const BAD_ADDRESSES: [Bad; 12] = [
    Bad::At(0),
    Bad::At(BASES[1] - 0x10_0000),
    Bad::At((1 << 47) - 1),
    Bad::At(1 << 47),
    Bad::At(0xffff_8880_0000_0000),
    Bad::At(0xffff_ffff_8100_0000),
    Bad::At(u64::MAX - 3),
    Bad::Bit(47),
    Bad::Bit(56),
    Bad::Bit(63),
    Bad::BeforeEnd(1),
    Bad::BeforeEnd(16),
];

impl Bad {
    pub fn instead_of(self, address: u64, base: u64) -> u64 {
        match self {
            Self::At(bad) => bad,
            Self::Bit(bit) => address | 1 << bit,
            Self::BeforeEnd(distance) => data_address(base) + DATA_SIZE as u64 - distance,
        }
    }
}

pub fn word(rng: &mut Rng) -> u64 {
    const FLOATS: [f64; 6] = [1.0, -0.0, f64::INFINITY, f64::NAN, 5e-324, f64::MAX];
    const SINGLES: [f32; 6] = [1.0, -0.0, f32::INFINITY, f32::NAN, 1e-45, f32::MAX];
    let bits = rng.u64(..);
    let pick = (bits >> 8) as usize;
    match bits % 10 {
        0 => 0,
        1 => bits >> 58,
        2 => !(bits >> 62),
        3..=5 => {
            let edge = 1u64 << [7, 8, 15, 16, 31, 32, 47, 63][pick % 8];
            edge.wrapping_add(bits >> 62).wrapping_sub(2)
        }
        6 => FLOATS[pick % 6].to_bits(),
        7 => u64::from(SINGLES[pick % 6].to_bits()) * 0x1_0000_0001,
        // The top bit keeps it from being an address of the test's own.
        _ => rng.u64(..) | 1 << (62 + pick % 2),
    }
}

/// Copies from a pool, which is much quicker than making each word anew.
pub fn fill(rng: &mut Rng, bytes: &mut [u8]) {
    static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut rng = Rng::with_seed(0);
        (0..0x8000)
            .flat_map(|_| word(&mut rng).to_le_bytes())
            .collect()
    });
    let start = rng.usize(..POOL.len() - bytes.len()) & !7;
    bytes.copy_from_slice(&POOL[start..][..bytes.len()]);
}

pub fn fpu(rng: &mut Rng) -> Fpu {
    /// The components in use, and the bytes of those after the header.
    static LAYOUT: LazyLock<(u64, Vec<(usize, usize)>)> = LazyLock::new(|| {
        // SAFETY: taking the CPU has checked for XSAVE.
        let enabled = unsafe { _xgetbv(0) } & 0xe7;
        let parts = (2..8).filter(|bit| enabled >> bit & 1 != 0).map(|bit| {
            // SAFETY: a CPU with XSAVE has this leaf. Newer compilers need no block.
            #[allow(unused_unsafe)]
            let leaf = unsafe { __cpuid_count(0xd, bit) };
            (leaf.ebx as usize, leaf.eax as usize)
        });
        (enabled, parts.collect())
    });
    let mut fpu = Fpu::INITIAL;
    fpu.set(Fpu::IN_USE, LAYOUT.0);
    fill(rng, &mut fpu.0[Fpu::XMM]);
    for &(offset, size) in &LAYOUT.1 {
        fill(rng, &mut fpu.0[offset..][..size]);
    }
    for register in fpu.0[Fpu::X87].chunks_mut(16) {
        let exponent = [0, 0x3fff, 0x4005, 0xbffe, 0x7fff, rng.u16(..)][rng.usize(..6)];
        register[..8].copy_from_slice(&(word(rng) | 1 << 63).to_le_bytes());
        register[8..10].copy_from_slice(&exponent.to_le_bytes());
    }
    // Now and then exceptions are unmasked, and one may be pending.
    let unmasked = if rng.u8(..8) == 0 { rng.u64(..64) } else { 0 };
    fpu.set(Fpu::CONTROL, 0x37f & !unmasked | rng.u64(..4) << 10);
    let raised = rng.u64(..64) & rng.u64(..64) & rng.u64(..64);
    let pending = if raised & unmasked == 0 { 0 } else { 0x8080 };
    fpu.set(Fpu::STATUS, rng.u64(..) & 0x7f00 | raised | pending);
    fpu.set(Fpu::TAGS, rng.u64(..) | rng.u64(..));
    fpu.set(
        Fpu::MXCSR,
        rng.u64(..0x1_0000) & !0x1f80 | (!unmasked & 63) << 7,
    );
    fpu
}
