//! Code bytes and a profile in, sandboxed code out. Nothing here does I/O.
//!
//! [`scout`] predicts a path from a thread's registers, a [`Profile`] collects the paths that
//! start at one site, and [`translate`] turns the profile into a [`Trace`].
//!
//! No added instruction changes a flag, and a fault leaves nothing half done, so a trace can hand
//! the thread back to the original code before any of its instructions.

mod assembler;
mod control;
mod layout;
mod operands;
mod profile;
pub mod scout;
mod step;

pub use control::{Masks, Options, TooLarge, translate};
pub use profile::{Full, Place, Profile};
pub use step::{Kind, Step};

use underpass_abi::sys::up_point;

/// What the module installs, and what its points mean to the profile.
#[derive(Debug)]
pub struct Trace {
    pub code: Vec<u8>,
    pub epilogue: u32,
    /// Their `ask_at` is zero; that is the caller's to choose.
    pub points: Vec<up_point>,
    /// For each point, where the program goes on.
    pub places: Vec<Place>,
    /// The address of each original instruction, with the offset at which its translation starts.
    pub origins: Vec<(u64, u32)>,
}
