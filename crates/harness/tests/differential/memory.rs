//! Where generated programs live. The addresses are fixed, so that a seed names one case, and far
//! from the test's own memory, so that a stray pointer faults.

use underpass_harness::Mapping;

pub const CODE_SIZE: usize = 0x4000;
pub const DATA_SIZE: usize = 0x3000;
/// The data starts with words that stores seldom reach: pointers, targets and loop counts.
pub const TABLE_SIZE: usize = 0x400;

/// Like an executable at a fixed address, and like one that is position-independent.
pub const BASES: [u64; 2] = [0x1234_0000, 0x1000_2345_0000];

pub fn data_address(base: u64) -> u64 {
    base + 0x20_0000
}

pub struct Memory {
    pub code: Mapping,
    pub data: Mapping,
}

impl Memory {
    pub fn at(base: u64) -> Self {
        Self {
            code: Mapping::at(base, CODE_SIZE, Mapping::CODE).unwrap(),
            data: Mapping::at(data_address(base), DATA_SIZE, Mapping::DATA).unwrap(),
        }
    }
}
