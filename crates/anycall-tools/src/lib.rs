//! `anycall-du`, `anycall-find` and `anycall-magic`.
//!
//! Each is a program under `programs/` that walks a tree and leaves records, built both for BPF
//! and natively. The code here runs it, and turns the records into output.

pub mod du;
mod engine;
pub mod find;
mod human;
mod levels;
pub mod magic;
mod printer;
mod quote;
mod walker;

use std::io;

use nix::errno::Errno;
use underpass_anycall::{Object, VECTOR_NAME, VECTOR_OBJECT};

pub use engine::Mode;

#[allow(dead_code, non_camel_case_types, clippy::undocumented_unsafe_blocks)]
mod bindings {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

/// The names of the programs that come with underpass.
pub const BUILTIN: [&str; 4] = [
    engine::DU.name,
    engine::MAGIC.name,
    VECTOR_NAME,
    engine::FIND.name,
];

/// One of [`BUILTIN`], to be loaded under that name.
pub fn builtin(name: &str) -> Option<Object> {
    let objects = [
        engine::DU.object,
        engine::MAGIC.object,
        &VECTOR_OBJECT,
        engine::FIND.object,
    ];
    let index = BUILTIN.iter().position(|&known| known == name)?;
    Some(objects[index].clone())
}

/// What ends a tool early. A file that cannot be read does not.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Required(#[from] underpass_anycall::Error),
    #[error(
        "{0} is not loaded, or is of another build; \
         an administrator can publish it with `underpass anycall load --builtin {0} --user NAME`"
    )]
    NotPublished(&'static str),
    #[error("the program cannot map its memory: {0}; see `ulimit -l`")]
    Map(Errno),
    #[error("write error: {}", printer::describe(.0))]
    Write(io::Error),
    #[error("cannot read the list of files: {}", printer::describe(.0))]
    List(io::Error),
}

impl Error {
    /// Whether plain calls would have done, had [`Mode::Require`] not forbidden them.
    pub fn is_unmet_requirement(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::List(_))
    }
}
