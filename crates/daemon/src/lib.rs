//! The daemon, which owns attachments and published code, and the calls that its clients make.
//!
//! One thread supervises every target, each through a session of its own. Other threads talk to
//! clients, so that a slow one delays nobody. Whatever becomes of the daemon, its sessions close
//! and their processes go on natively.

mod attachment;
mod attachments;
pub mod client;
pub mod config;
mod listen;
mod log;
mod memory;
mod metrics;
mod protocol;
mod published;
mod service;
pub mod status;
pub mod switch;
mod target;
mod tuning;

pub use service::{Error, serve, unpublish};
pub use target::Target;
pub use tuning::{Policy, Tuning};

/// Holds the socket, and what must outlast the daemon but not the boot.
const RUNTIME_PATH: &str = "/run/underpass";
