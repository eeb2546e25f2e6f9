//! What the translator is asked for, and what it gives back.

use underpass_abi::sys::{UP_MAX_CODE, UP_MAX_POINTS, up_point};

use crate::context::Place;
use crate::relocation::Relocation;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub masks: Masks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Masks {
    /// One mask serves as many accesses as it can.
    #[default]
    Shared,
    /// Mask every access anew and defer nothing: the baseline that benchmarks compare with.
    Naive,
    /// No masks and no probes, to measure their cost in ring 3. The verifier refuses the result.
    None,
}

#[derive(Debug, thiserror::Error)]
#[error("the trace would have more than {UP_MAX_CODE} bytes or {UP_MAX_POINTS} points")]
pub struct TooLarge;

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

/// A trace, with what it takes to use it in another process and to judge its cost.
#[derive(Debug)]
pub struct Translation {
    pub trace: Trace,
    /// `None` if the code is right only for the addresses that it was translated at.
    pub relocations: Option<Vec<Relocation>>,
    pub weight: Weight,
}

/// The instructions that the profile's paths ran, and those that the trace would run for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub original: u64,
    pub translated: u64,
}
