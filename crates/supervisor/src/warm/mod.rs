//! Warm start: what one run of a program taught, kept for the next.
//!
//! A stored profile holds only where paths went, and every release reads it. Beside it lie the
//! translations that this very executable made of those paths. Either way the process's own code is
//! read, and the module verifies the result.

mod folder;
mod format;
mod paths;
mod store;
mod translations;

pub(crate) use format::StoredSite;
pub(crate) use paths::walks_of;
pub(crate) use store::Found;
pub use store::{PROFILES_PATH, SharedStore, Store};

/// Where a site is: its file's id, and the offset in that.
pub(crate) type FileAddress = (String, u64);
