//! Predicts what bypass would gain for a running program, without the module.
//!
//! With privilege it samples through perf events, and stops nothing. Without, it traces threads for
//! short spells with ptrace. Both ways yield `Measurements`, to which `report` applies the model.

mod access;
mod census;
mod counters;
mod error;
mod measurements;
mod observe;
mod paths;
mod rates;
mod report;
mod sampler;
mod signals;
mod text;

use std::path::Path;
use std::time::Duration;

pub use error::Error;
pub use measurements::Method;
pub use nix::unistd::Pid;
pub use report::{Estimate, Site};
use sampler::Sampler;
use signals::Signals;
pub use underpass_model::Calibration;
pub use underpass_target::{Subject, family};
use underpass_tracer::Waiter;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub duration: Duration,
    /// `None` takes perf events where they can be had.
    pub method: Option<Method>,
    /// With ptrace, the longest that threads are traced in one go. `None` is for a program that
    /// nobody is waiting for.
    pub max_stall: Option<Duration>,
    /// The cost of a transition on the machine to predict for, if that is not this one.
    pub transition_ns: Option<f64>,
}

/// Watches `subject` for the duration, or until it ends.
///
/// A signal that would end the caller ends the watch early instead. The caller must have no other
/// thread to receive it. If a process is the caller's child, this may reap it.
pub fn watch(subject: &Subject, options: Options) -> Result<Estimate, Error> {
    if !Path::new("/proc/self/schedstat").exists() {
        return Err(Error::NoSchedstat);
    }
    let sampler = match options.method {
        Some(Method::Ptrace) => None,
        Some(Method::Perf) => Some(Sampler::new().map_err(Error::NoPerf)?),
        None => Sampler::new().ok(),
    };
    access::check(subject, sampler.is_none())?;
    let mut signals = Signals::hold().map_err(Error::Signals)?;
    let seen = match sampler {
        Some(sampler) => sampler.watch(subject, options.duration, &mut signals),
        None => observe::observe(subject, options.duration, options.max_stall, &mut signals)?,
    };
    match measurements::is_enough(seen.cpu_ns, seen.wall_ns) {
        true => Ok(Estimate::new(
            &seen,
            options.transition_ns,
            options.max_stall,
        )),
        false if signals.interrupted() => Err(Error::Interrupted),
        false => Err(Error::ExitedEarly),
    }
}

/// The same with ptrace, for `pid` with its threads and descendants, and with no bound on stalls.
pub fn estimate(pid: Pid, duration: Duration) -> Result<Estimate, Error> {
    let options = Options {
        duration,
        method: Some(Method::Ptrace),
        max_stall: None,
        transition_ns: None,
    };
    watch(&Subject::Family(pid), options)
}
