//! `anycall-du`, `anycall-find` and `anycall-magic`.
//!
//! Each is a program under `programs/` that walks a tree and leaves records, built both for BPF
//! and natively. The code here runs it, and turns the records into output.

pub mod du;
mod engine;
mod error;
pub mod find;
mod human;
mod levels;
pub mod magic;
mod printer;
mod quote;
mod walker;

use underpass_anycall::{Object, VECTOR_NAME, VECTOR_OBJECT};

pub use engine::Mode;
pub use error::Error;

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
