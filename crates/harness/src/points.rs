//! Finds the place in a trace to which an address in its code belongs.

use std::ops::Range;

use underpass_abi::sys::up_point;

/// The points of a loaded trace: the places at which it can give the program's exact state.
#[derive(Default)]
pub(crate) struct Points {
    /// The addresses from the code's first byte to its epilogue.
    pub body: Range<u64>,
    pub all: Vec<up_point>,
}

impl Points {
    /// The index of the last point at or before `address`, which must lie in the body.
    pub fn index_at(&self, address: u64) -> usize {
        let offset = (address - self.body.start) as u32;
        self.all.partition_point(|point| point.offset <= offset) - 1
    }

    /// Where the trace goes on after a fault at `address`, if that is one of its own.
    pub fn landing(&self, address: u64) -> Option<u64> {
        let landing = || self.all[self.index_at(address)].landing;
        (self.body.contains(&address)).then(|| self.body.end - u64::from(landing()))
    }
}
