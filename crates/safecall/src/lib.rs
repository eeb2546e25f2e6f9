//! Safe libraries: building one from C, reading and checking its file, and loading it.

mod build;
mod control;
mod declaration;
mod dwarf;
mod error;
mod flow;
mod layout;
mod library;
mod stubs;

pub use build::{Build, unpack_sdk};
pub use control::{Calls, Loaded, instance, list, load, replace, unload, upgrade};
pub use error::Error;
pub use library::{FORMAT_VERSION, Library};
