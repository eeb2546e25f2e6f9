//! What an experiment consists of, and the helpers with which its cases are written.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::case::Case;
use crate::policy::Policy;
use crate::report::{Figure, Row};
use crate::workloads::Workloads;

const QUICK_DIVISOR: u64 = 5;
/// A policy that weighs each path takes longer to settle than one that translates at once, and no
/// two of its warm-ups go quite alike.
const PATIENT_FACTOR: u64 = 5;

pub struct Experiment {
    pub name: &'static str,
    pub title: &'static str,
    /// What one operation is.
    pub operation: &'static str,
    pub(crate) note: &'static str,
    pub(crate) cases: fn(&Context) -> Vec<Case>,
    pub(crate) figures: fn(&[Row]) -> Vec<Figure>,
}

/// What the cases of an experiment depend on.
pub struct Context<'a> {
    pub workloads: &'a Workloads,
    pub counting: bool,
    /// The CPU has `JMPS`.
    pub isa: bool,
    pub quick: bool,
    pub policy: Policy,
    pub has_disk: bool,
    /// Where XDP may be attached.
    pub interface: Option<&'a str>,
    pub is_root: bool,
}

impl Context<'_> {
    pub(super) fn operations(&self, counted: u64, measured: u64) -> u64 {
        self.quickened(self.warm_up(counted, measured))
    }

    pub(super) fn quickened(&self, full: u64) -> u64 {
        if self.quick {
            full / QUICK_DIVISOR
        } else {
            full
        }
    }

    /// A count is exact after few operations, and a clock needs many.
    pub(super) fn warm_up(&self, counted: u64, measured: u64) -> u64 {
        match (self.counting, self.policy == Policy::Eager) {
            (true, true) => counted,
            (true, false) => counted * PATIENT_FACTOR,
            (false, _) => measured,
        }
    }

    /// All of a sweep, or its two ends.
    pub(super) fn sweep<T: Copy>(&self, points: &[T]) -> Vec<T> {
        match points {
            [first, .., last] if self.quick => vec![*first, *last],
            _ => points.to_vec(),
        }
    }
}

pub fn command(program: PathBuf, arguments: &[&dyn ToString]) -> Vec<OsString> {
    let arguments = arguments.iter().map(|word| word.to_string().into());
    [program.into()].into_iter().chain(arguments).collect()
}

pub fn size_label(bytes: usize) -> String {
    match bytes % 1024 {
        0 => format!("{} KiB", bytes / 1024),
        _ => format!("{bytes} B"),
    }
}

pub fn no_figures(_: &[Row]) -> Vec<Figure> {
    Vec::new()
}
