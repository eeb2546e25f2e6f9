//! Builds, loads and runs anycall programs: BPF programs that make system calls.
//!
//! An administrator [`load`]s an [`Object`] under a name, and it stays in the kernel. Whoever it
//! is granted to then opens it as a [`Program`], and runs it with their own credentials.

mod arrays;
mod device;
mod division;
mod lines;
mod object;
mod obstacles;
mod program;
mod registry;
mod rejection;
pub mod sdk;
mod user_access;
mod vector;
mod verify;

use std::io;
use std::path::PathBuf;

use nix::errno::Errno;
use underpass_abi::sys;

pub use self::object::Object;
pub use device::available;
pub use lines::SourceLine;
pub use obstacles::Obstacle;
pub use program::Program;
pub use registry::{Loaded, Options, list, load, unload};
pub use rejection::Rejection;
pub use sys::up_grants as Grants;
pub use vector::{VECTOR_NAME, VECTOR_OBJECT, Vector};

#[allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]
mod bindings {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the underpass module is not loaded; try it in a guest with `underpass vm`")]
    NoModule,
    #[error("anycall is unavailable: {0}")]
    Unavailable(String),
    #[error(
        "the module speaks version {0} of anycall and this program version {ours}; \
         load the module that came with it",
        ours = sys::UP_ANYCALL_VERSION
    )]
    Version(u32),
    #[error("only an administrator can load or unload a program")]
    NoPrivilege,
    #[error(
        "{0:?} cannot name a program; use 1 to {most} letters, digits, dots, dashes and underscores",
        most = sys::UP_ANYCALL_NAME_SIZE - 1
    )]
    Name(String),
    #[error("no program named {0} is loaded")]
    NotLoaded(String),
    #[error("{0} is not granted to this user; an administrator can load it with --user or --group")]
    NotGranted(String),
    #[error("a program named {0} is loaded already")]
    Exists(String),
    #[error(
        "{} programs are loaded, which is the limit",
        sys::UP_ANYCALL_MAX_PROGRAMS
    )]
    Full,
    #[error("cannot read {path:?}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("not an anycall program: {0}; make one with `underpass anycall build`")]
    Malformed(&'static str),
    #[error("libbpf cannot load the object: {0}")]
    Libbpf(String),
    #[error(transparent)]
    Rejected(Box<Rejection>),
    #[error("the module will not run the program: {0}")]
    Refused(String),
    #[error("the program does not take {0} bytes of arguments")]
    Arguments(usize),
    #[error("a program takes at most {} words", bindings::ANYCALL_MAX_WORDS)]
    Words,
    #[error("the program has been unloaded or replaced")]
    Stale,
    #[error("cannot {action}: {errno}")]
    Request { action: &'static str, errno: Errno },
}
