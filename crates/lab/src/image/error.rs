//! Why the guest's files cannot be gathered.

use std::path::PathBuf;

use crate::host;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--with {}: no such file, folder or program; check the name, or install it", .0.display())]
    NotFound(PathBuf),
    #[error(
        "--with {}: name a regular file or a folder, other than / and outside /proc, /sys and /dev",
        .0.display()
    )]
    NotCopyable(PathBuf),
    #[error("a program for the guest needs {0}, which the loader cannot find; install it")]
    MissingLibrary(String),
    #[error(transparent)]
    Host(#[from] host::Error),
}
