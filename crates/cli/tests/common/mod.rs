//! What the guest tests share: guests, test programs, reports, and many cases in one boot.

// Each test binary uses only a part.
#![allow(dead_code, unused_imports)]

mod checks;
mod compile;
mod daemon;
mod guest;
mod outcome;
mod report;
mod suite;

use std::path::{Path, PathBuf};

pub use checks::{contains, number};
pub use compile::Program;
pub use daemon::daemon_case;
pub use guest::Guest;
pub use outcome::{Outcome, Run};
pub use report::{Report, Site};
pub use suite::{Case, run_cases};

pub const UNDERPASS: &str = env!("CARGO_BIN_EXE_underpass");

/// The probes of tests/common/odd_accesses.h that may stay native.
pub const UNTRANSLATED_ACCESSES: &[&str] = &[
    "bit_flip",
    "bit_test",
    "enter",
    "gather",
    "gs_load",
    "masked_store",
    "mmx",
    "pop_to_memory",
    "string_backwards",
    "string_from_fs",
    "table_lookup",
    "x87_control",
    "x87_load",
    "x87_store",
];

/// The absolute form of a path that is relative to the top of the repository.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    top.expect("the crate is in crates/").join(path)
}

/// The folder of the standard library of the host's `/usr/bin/python3`.
pub fn python_library() -> PathBuf {
    let python = std::fs::canonicalize("/usr/bin/python3").expect("Python is installed");
    Path::new("/usr/lib").join(python.file_name().unwrap_or_default())
}
