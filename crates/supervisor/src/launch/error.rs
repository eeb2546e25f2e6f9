//! Why a command could not be started.

use std::ffi::OsString;
use std::io;

use nix::errno::Errno;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?}: command not found")]
    NotFound(OsString),
    #[error("{0:?} cannot be run: {1}")]
    NotExecutable(OsString, io::Error),
    #[error("there is no user {0:?}")]
    NoUser(String),
    #[error("only root can run a command as {0:?}")]
    NotRoot(String),
    #[error("another underpass already follows this process")]
    Enrolled,
    #[error("the module cannot follow the command: {0}")]
    NotEnrolled(Errno),
    #[error("cannot {0}: {1}")]
    System(&'static str, Errno),
}
