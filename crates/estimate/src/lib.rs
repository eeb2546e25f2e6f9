//! Predicts what bypass would gain for a running program, without the module and without root.
//!
//! Tracing slows a program down many times over, so each round has three parts: the program runs
//! untouched while the kernel's counters are read, then its calls are counted by site, and then a
//! few paths are single-stepped. Only the first part supplies times.

mod access;
mod calibration;
mod census;
mod counters;
pub mod family;
mod observe;
mod paths;
mod rates;
mod report;
mod signals;
mod text;
mod tracer;

use std::time::Duration;

pub use calibration::Calibration;
use nix::errno::Errno;
pub use nix::unistd::Pid;
pub use report::{Estimate, Site};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no process {0}")]
    NoProcess(Pid),
    #[error("process {pid} may not be traced: {reason}")]
    NotPermitted { pid: Pid, reason: String },
    #[error("the process exited too early to be measured; give it more work")]
    ExitedEarly,
    #[error("interrupted before anything was measured")]
    Interrupted,
    #[error("this kernel does not report the CPU time of threads; it needs CONFIG_SCHED_INFO")]
    NoSchedstat,
    #[error("cannot wait for signals: {0}")]
    Signals(Errno),
}

/// Watches `pid`, with its threads and descendants, for `duration` or until it ends.
///
/// A signal that would end the caller ends the watch early instead. The caller must have no other
/// thread to receive it. If `pid` is the caller's child, this may reap it.
pub fn estimate(pid: Pid, duration: Duration) -> Result<Estimate, Error> {
    access::check(pid)?;
    let observation = observe::observe(pid, duration)?;
    Ok(Estimate::new(
        &observation,
        observation.calibration.finish(),
    ))
}
