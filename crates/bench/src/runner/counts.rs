//! What underpass reports of an accelerated run.

use serde::Deserialize;

/// What is used here of `underpass run --report`, and of a target's totals in `underpass status`.
#[derive(Deserialize)]
pub struct Counts {
    pub syscalls: u64,
    pub bypassed: u64,
    pub unhooked_calls: u64,
    pub supervisor_ns: f64,
    pub net_saved_ns: f64,
}
