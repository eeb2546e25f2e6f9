//! Compares programs run natively and accelerated.
//!
//! Experiments yield cases, cases yield runs, a runner turns each run into a sample, and the
//! analysis turns those into a [`Report`]. On a real CPU the samples are wall-clock times. Under
//! emulation they are counts of instructions, and any gain is labelled as modelled.

mod analysis;
mod calls;
mod case;
mod experiments;
pub mod guest;
mod host;
mod model;
mod plan;
mod policy;
mod progress;
pub mod render;
mod report;
mod runner;
mod session;
mod settings;
mod statistics;
mod venue;
mod workloads;

use std::io;

pub use experiments::{EXPERIMENTS, Experiment};
pub use policy::Policy;
pub use report::Report;
pub use session::run;
pub use settings::{Settings, Subject};

/// What stops the whole benchmark. A case that fails is a row of the report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "this CPU is emulated, so its clock says nothing about speed; run `underpass bench` on the host"
    )]
    Emulated,
    #[error(
        "page-table isolation is {} here; boot with pti={}, or give --count to use the lab",
        if *.0 { "on" } else { "off" },
        if *.0 { "off" } else { "on" }
    )]
    Isolation(bool),
    #[error("this machine is as it was booted; give --count to turn mitigations off in the lab")]
    Mitigations,
    #[error("cannot unpack the workloads: {0}")]
    Unpack(io::Error),
    #[error("cannot pass on the plan or its results: {0}")]
    Plan(io::Error),
    #[error("the guest could not start the benchmark: {0}")]
    Guest(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Runner(#[from] runner::Error),
    #[error(transparent)]
    Lab(#[from] underpass_lab::Error),
}
