//! Runs a command in a QEMU guest that has the underpass module loaded.
//!
//! The lab fetches a stock Debian kernel, builds the module for it, packs the wanted programs
//! into an initramfs and boots that. The guest's first process is the `underpass` executable
//! itself, running [`guest::init`].
//!
//! ```no_run
//! use underpass_lab::{Kernel, Machine, Series};
//!
//! let machine = Machine {
//!     kernel: Kernel::Debian(Series::V6_1),
//!     with: vec!["dd".into()],
//!     ..Machine::new("target/release/underpass")
//! };
//! let output = machine.output(&["dd", "--version"])?;
//! assert_eq!(output.status.code(), 0);
//! # Ok::<(), underpass_lab::Error>(())
//! ```

mod accelerator;
mod bochs;
mod cache;
mod console;
mod debian;
pub mod guest;
mod host;
mod image;
mod kernel;
mod launch;
mod machine;
mod module;
mod protocol;
mod qemu;
mod root;
mod run;
mod session;
mod source_tree;
mod tsc;

pub use debian::{Flavour, Series};
pub use kernel::Kernel;
pub use machine::{Emulator, Machine};
pub use protocol::Status;
pub use run::{Error, Output};
