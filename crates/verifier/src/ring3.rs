//! Images that user space can call.

use std::arch::global_asm;
use std::slice;

use underpass_abi::sys::{UP_ADDRESS_BITS, UP_SLOT_FS, UP_SLOT_HIGH, UP_SLOT_LOW};

use crate::sys;

/// What the module would put in its arena, and after it a stand-in for the module's loop. That makes
/// it the C function `struct up_outcome entry(struct up_regs *regs, __u64 fs_base)`, with `fs_base`
/// below 2^47.
#[derive(Debug)]
pub struct Image {
    pub bytes: Vec<u8>,
    pub entry: usize,
}

// A template. The image leaves to its first byte, and its last four aim a jump at the image's head.
// The byte before its entry says whether the image needs the `%fs` base.
global_asm!(
    ".pushsection .rodata",
    ".irp name, start, entry, end",
    ".globl underpass_wrapper_\\name",
    ".hidden underpass_wrapper_\\name",
    ".endr",
    "underpass_wrapper_start:",
    "cmp byte ptr [rip + underpass_wrapper_sets_fs], 0",
    "je 2f",
    "mov rax, [rsp + {regs} + 8]",
    "wrfsbase rax",
    "2:",
    "pop rax",
    "pop rdx",
    "add rsp, {regs}",
    ".irp saved, r15, r14, r13, r12, rbp, rbx",
    "pop \\saved",
    ".endr",
    "ret",
    "underpass_wrapper_sets_fs:",
    ".byte 0",
    "underpass_wrapper_entry:",
    "cmp byte ptr [rip + underpass_wrapper_sets_fs], 0",
    "je 3f",
    "rdfsbase rax",
    "wrfsbase rsi",
    "3:",
    ".irp saved, rbx, rbp, r12, r13, r14, r15, rax, rdi",
    "push \\saved",
    ".endr",
    ".rept {regs} / 8",
    "push 0",
    ".endr",
    "mov [rsp + {fs}], rsi",
    "movabs rax, -1 << {bits}",
    "mov [rsp + {high}], rax",
    "not rax",
    "mov [rsp + {low}], rax",
    "mov r15, rdi",
    "mov r12, rsp",
    "xor esi, esi",
    ".byte 0xe9, 0, 0, 0, 0",
    "underpass_wrapper_end:",
    ".popsection",
    regs = const sys::UP_FRAME_REGS,
    fs = const UP_SLOT_FS,
    low = const UP_SLOT_LOW,
    high = const UP_SLOT_HIGH,
    bits = const UP_ADDRESS_BITS,
);

unsafe extern "C" {
    static underpass_wrapper_start: u8;
    static underpass_wrapper_entry: u8;
    static underpass_wrapper_end: u8;
}

/// The template's bytes, and the offset of its entry.
fn wrapper() -> (&'static [u8], usize) {
    let start = &raw const underpass_wrapper_start;
    let offset = |label: *const u8| label.addr() - start.addr();
    // SAFETY: the labels enclose the template, which is read-only data.
    let bytes = unsafe { slice::from_raw_parts(start, offset(&raw const underpass_wrapper_end)) };
    (bytes, offset(&raw const underpass_wrapper_entry))
}

/// An image for ring 3, which runs at any address. Its code starts at `UP_IMAGE_CODE`.
pub fn link(code: &[u8], verdict: &sys::up_verdict) -> Image {
    let (wrapper, entry) = wrapper();
    let size = code.len() + sys::UP_IMAGE_EXTRA as usize;
    let mut bytes = vec![0; size + wrapper.len()];
    bytes[sys::UP_IMAGE_CODE as usize..][..code.len()].copy_from_slice(code);
    bytes[size..].copy_from_slice(wrapper);
    bytes[size + entry - 1] = verdict.fs.into();
    let link = sys::up_link {
        ran: size as u64,
        held: size as u64,
        ..sys::up_link::default()
    };
    // SAFETY: the buffer has room for the code and UP_IMAGE_EXTRA.
    let head = unsafe { sys::up_image_link(bytes.as_mut_ptr(), code.len() as u32, verdict, &link) };
    let end = bytes.len();
    bytes[end - 4..].copy_from_slice(&head.wrapping_sub(end as u32).to_le_bytes());
    Image {
        bytes,
        entry: size + entry,
    }
}
