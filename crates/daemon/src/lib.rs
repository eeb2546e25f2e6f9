//! The daemon, which owns attachments and published code, and the calls that its clients make.
//!
//! Each target has a thread and a session of its own, and so has each client. The main thread only
//! keeps the list of targets, so nothing that blocks another thread delays it. Whatever becomes of
//! the daemon, its sessions close and their processes go on natively.

mod attachment;
mod attachments;
mod background;
pub mod builtin;
pub mod client;
pub mod config;
mod error;
mod event;
mod guard;
mod isolated;
mod latest;
mod listen;
pub mod loader;
mod log;
mod metrics;
mod patterns;
mod process;
mod protocol;
mod publication;
mod published;
mod service;
mod session;
mod state_file;
mod statistic;
pub mod status;
pub mod switch;
mod systemd;
mod totals;
mod tuning;
mod worker;

pub use error::Error;
pub use service::{serve, unpublish};
pub use tuning::{Policy, Tuning};
pub use underpass_target::Target;

/// Holds the socket, and what must outlast the daemon but not the boot.
const RUNTIME_PATH: &str = "/run/underpass";
