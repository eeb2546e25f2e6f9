//! The user-space half of bypass. The module samples and asks; this decides, translates and
//! reports. The program never depends on it: without a supervisor it just runs natively.

mod book;
mod context;
mod decline;
pub mod doctor;
mod launch;
mod ledger;
mod listing;
mod native;
mod places;
mod policy;
mod process;
mod program;
mod rate;
pub mod report;
mod run;
mod site;
mod statement;
mod supervisor;
mod tally;
mod turn;
mod warm;
pub mod wording;

pub use launch::{
    Command, Error as LaunchError, Inherited, answer_promptly, check_output_is_open, end_like,
};
pub use policy::{Choice, Paper, TRANSITION_NS};
pub use process::Notice;
pub use run::{Error, Run};
pub use supervisor::{Failure, Supervisor};
pub use warm::{PROFILES_PATH, SharedStore, Store};
