//! What a watch has seen, by either method.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Serialize;
use underpass_abi::INNER_CALLS;
use underpass_model::Costs;
use underpass_symbols::{Location, syscall_name};

use crate::census::SiteKey;

/// An estimate needs either this much CPU time, or this much elapsed time to show that the program
/// is idle.
const ENOUGH_CPU_NS: f64 = 5e6;
const ENOUGH_WALL_NS: f64 = 2e8;
/// Every system call has a number below this.
const CALL_NUMBERS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Stops no thread, and needs privilege.
    Perf,
    Ptrace,
}

#[derive(Clone, Debug)]
pub struct Path {
    pub instructions: u32,
    /// How many of the instructions are known to be generated code.
    pub generated: u32,
    pub end: End,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Call,
    /// We gave up, so the path is at least this long.
    Unfinished,
    /// What keeps the path from being bypassed.
    Obstacle(String),
}

/// The times and counts cover only the time in which tracing did not slow the program down.
pub struct Measurements {
    pub method: Method,
    pub costs: Costs,
    pub wall_ns: f64,
    pub cpu_ns: f64,
    pub calls: BTreeMap<SiteKey, f64>,
    pub rates_counted: bool,
    pub names: BTreeMap<SiteKey, Location>,
    /// None of the lists is empty.
    pub paths: BTreeMap<SiteKey, Vec<Path>>,
    /// The longest time for which threads were traced in one go.
    pub longest_stall_ns: f64,
}

impl Measurements {
    pub fn new(method: Method, costs: Costs) -> Self {
        Self {
            method,
            costs,
            wall_ns: 0.0,
            cpu_ns: 0.0,
            calls: BTreeMap::new(),
            rates_counted: false,
            names: BTreeMap::new(),
            paths: BTreeMap::new(),
            longest_stall_ns: 0.0,
        }
    }
}

pub fn is_enough(cpu_ns: f64, wall_ns: f64) -> bool {
    cpu_ns >= ENOUGH_CPU_NS || wall_ns >= ENOUGH_WALL_NS
}

/// The end of a path from or to a call that the module never makes from a chain.
pub fn unchained(call: u32) -> Option<End> {
    static IS_CHAINED: LazyLock<[bool; CALL_NUMBERS]> = LazyLock::new(|| {
        std::array::from_fn(|call| INNER_CALLS.contains(&syscall_name(call as u32).as_str()))
    });
    let is_chained = IS_CHAINED.get(call as usize) == Some(&true);
    (!is_chained).then(|| End::Obstacle(format!("{} is never chained", syscall_name(call))))
}

pub fn median(paths: &[Path]) -> &Path {
    let mut sorted: Vec<_> = paths.iter().collect();
    sorted.sort_by_key(|path| path.instructions);
    sorted[sorted.len() / 2]
}
