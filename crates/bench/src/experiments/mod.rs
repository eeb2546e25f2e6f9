//! The catalogue of experiments.

mod anycall;
mod commands;
mod constants;
mod packets;
mod programs;
mod reads;
mod runtimes;
mod safecall;
mod servers;
mod targets;
mod translation;

use std::ffi::OsString;
use std::path::PathBuf;

pub use programs::own_command;
pub use targets::null_call;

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

impl Experiment {
    /// Whether it runs in the harness on this machine's CPU, with no module.
    pub(crate) fn in_ring_3(&self) -> bool {
        std::ptr::eq(self, &translation::TRANSLATION)
    }
}

pub static EXPERIMENTS: [&Experiment; 26] = [
    &targets::CHAIN,
    &targets::COLD,
    &targets::FOOTPRINT,
    &targets::THREADS,
    &constants::CONSTANTS,
    &commands::COMMANDS,
    &translation::TRANSLATION,
    &reads::TMPFS,
    &reads::URING,
    &reads::COMPUTE,
    &reads::NVME,
    &servers::REDIS,
    &servers::NGINX,
    &servers::MEMCACHED,
    &servers::GO_HTTP,
    &servers::HAPROXY,
    &servers::POSTGRESQL,
    &packets::PACKETS,
    &programs::PROGRAMS,
    &safecall::CALLS,
    &safecall::CACHE,
    &anycall::GETPID,
    &anycall::VECTOR,
    &anycall::MAGIC_SEARCH,
    &anycall::DISK_USAGE,
    &runtimes::RUNTIMES,
];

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
    fn operations(&self, counted: u64, measured: u64) -> u64 {
        self.quickened(self.warm_up(counted, measured))
    }

    fn quickened(&self, full: u64) -> u64 {
        if self.quick {
            full / QUICK_DIVISOR
        } else {
            full
        }
    }

    /// A count is exact after few operations, and a clock needs many.
    fn warm_up(&self, counted: u64, measured: u64) -> u64 {
        match (self.counting, self.policy == Policy::Eager) {
            (true, true) => counted,
            (true, false) => counted * PATIENT_FACTOR,
            (false, _) => measured,
        }
    }

    /// All of a sweep, or its two ends.
    fn sweep<T: Copy>(&self, points: &[T]) -> Vec<T> {
        match points {
            [first, .., last] if self.quick => vec![*first, *last],
            _ => points.to_vec(),
        }
    }
}

fn command(program: PathBuf, arguments: &[&dyn ToString]) -> Vec<OsString> {
    let arguments = arguments.iter().map(|word| word.to_string().into());
    [program.into()].into_iter().chain(arguments).collect()
}

fn size_label(bytes: usize) -> String {
    match bytes % 1024 {
        0 => format!("{} KiB", bytes / 1024),
        _ => format!("{bytes} B"),
    }
}

fn no_figures(_: &[Row]) -> Vec<Figure> {
    Vec::new()
}
