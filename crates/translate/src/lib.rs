//! Code bytes and a profile in, sandboxed code out. Nothing here does I/O.
//!
//! [`scout`] predicts a path from a thread's registers, a [`Profile`] collects the paths that
//! start at one site, and [`translate`] turns the profile into a [`Trace`].
//!
//! Wherever a trace can fault or leave, the registers and all flags are those that the original
//! has before one of its instructions, so the thread can go on there.

mod assembler;
mod control;
mod flags;
mod guards;
mod indirect;
mod layout;
mod loops;
mod operands;
mod outlook;
mod profile;
mod restore;
pub mod scout;
mod step;
mod values;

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
