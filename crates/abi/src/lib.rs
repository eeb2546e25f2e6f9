//! The interface of `underpass.ko`: generated bindings, and a safe handle on its device.

mod device;
mod grants;
mod off;
mod regrant;
mod regs;
mod request;

pub use device::{
    DEVICE_PATH, Device, Error, Install, LEFT_OUT, Linkage, Page, is_left_out, zeroed_page,
};
pub use grants::GrantError;
pub use off::{OFF_PATH, is_marked_off};
pub use regrant::{Published, Regrant, RegrantError, regrant};
pub use request::{decode_text, encode_name, ioctl, is_name};

/// `kernel/uapi/underpass.h`, which documents the protocol.
#[allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/uapi.rs"));
}

/// The length of the system-call instruction.
pub const SYSCALL_SIZE: u64 = 2;
/// No x86 instruction is longer.
pub const MAX_INSTRUCTION_SIZE: usize = 15;
pub const PAGE_SIZE: u64 = sys::UP_PAGE_SIZE as u64;
/// The names of the system calls that the module may make from a chain.
pub const INNER_CALLS: &[&str] = &include!(concat!(env!("OUT_DIR"), "/inner_calls.rs"));
