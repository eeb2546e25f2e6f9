//! Code bytes and a profile in, sandboxed code out. Nothing here does I/O.
//!
//! [`scout`] predicts a path from a thread's registers, a [`Profile`] collects paths, and
//! [`translate`] turns the profile into a [`Trace`]. `pipeline.rs` lists the passes that do it.
//!
//! Wherever a trace can fault or leave, the registers and all flags are those that the original
//! has before one of its instructions, so the thread can go on there.

mod analysis;
mod codec;
mod context;
mod ir;
mod passes;
mod pipeline;
mod profile;
mod recipe;
mod registers;
mod relocation;
pub mod scout;
mod step;
mod trace;

pub use context::{Contexts, Place};
pub use pipeline::{draft_within, print_passes, translate, translate_within};
pub use profile::{Full, Profile};
pub use relocation::{Relocation, can_move, relocate};
pub use step::{Kind, Step};
pub use trace::{Masks, Options, TooLarge, Trace, Translation, Weight};
