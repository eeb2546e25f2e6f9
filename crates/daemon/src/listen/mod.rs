//! The threads that talk to clients.

mod connections;
pub mod control;
pub mod http;
mod limits;
