//! What the scout starts from.

use underpass_abi::Page;
use underpass_abi::sys::up_regs;

use crate::step::Step;

/// The process, as far as the scout can see it.
pub trait Program {
    /// The instruction at `ip`, unless its page must stay native.
    fn step(&mut self, ip: u64) -> Option<Step>;
    /// Fills `page` from the page at `address`, or returns false.
    fn data(&mut self, address: u64, page: &mut Page) -> bool;
}

/// A thread at one moment.
pub struct Snapshot<'a> {
    pub regs: up_regs,
    pub fs_base: u64,
    /// The bytes from the stack pointer upwards.
    pub stack: &'a [u8],
    /// Where the first instruction was seen to go, if it is an indirect branch.
    pub target: Option<u64>,
}
