//! The intermediate representation: one list of operations, with labels, jumps and snapshots.
//!
//! It starts as the original instructions, and each pass replaces some operations by simpler ones.
//! `op.rs` says until which pass each may appear.

mod address;
mod body;
mod check;
mod machine;
mod op;
mod print;

pub(crate) use address::{Address, Holder};
pub(crate) use body::{Body, Cut, Input};
pub(crate) use check::{Level, check};
pub(crate) use machine::{Machine, Operand, Source, make_flags, probe, set_memory};
pub(crate) use op::{ALWAYS, Charge, Confirm, Expect, Label, Match, Op, Snapshot, Target};
pub(crate) use print::print;
