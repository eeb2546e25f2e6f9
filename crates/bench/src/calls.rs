//! The counts from which the model works out a gain, and which the report shows.

use serde::Serialize;

/// The system calls of the timed operations, in an accelerated run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Calls {
    pub calls: u64,
    pub bypassed: u64,
    /// Of the whole accelerated run, its warm-up included. When counted, in instructions.
    pub supervisor_ns: u64,
    /// What the run reported of itself.
    pub net_saved_ns: i64,
}
