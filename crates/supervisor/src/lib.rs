//! The user-space half of bypass. The module samples and asks; this decides, translates and
//! reports. The program never depends on it: without a supervisor it just runs natively.

pub mod doctor;
mod launch;
mod listing;
mod policy;
mod program;
mod rate;
pub mod report;
mod run;
mod site;
mod supervisor;

pub use launch::{Command, Error as LaunchError, end_like};
pub use policy::{Choice, Paper};
pub use run::{Error, Run};
