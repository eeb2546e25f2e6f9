//! Warm start: what one run of a program taught, kept for the next.
//!
//! A stored profile holds only where paths went. The instructions are read from the process again,
//! and translated and verified again, so a wrong profile can cost time but never a result.

mod format;
mod paths;
mod store;

pub(crate) use format::StoredSite;
pub(crate) use paths::{Mismatch, Paths};
pub use store::{PROFILES_PATH, SharedStore, Store};
