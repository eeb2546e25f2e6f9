//! Times the code that enters and leaves a trace, with nothing between.
//!
//! It is the module's own, but for `stac` and `clac`, which user space cannot run. A stand-in for
//! the module's loop jumps to it again and again. There is no return, so return thunks add nothing.

use std::arch::global_asm;
use std::arch::x86_64::_rdtsc;
use std::{mem, slice};

use serde::Serialize;
use underpass_abi::sys::up_regs;
use underpass_verifier::sys::{
    UP_FRAME_REGS, UP_IMAGE_CODE, UP_IMAGE_EXTRA, up_image_link, up_link, up_verdict,
};

use crate::mapping::{MapError, Mapping};

const ROUNDS: u64 = 2_000;
const SAMPLES: usize = 50;

/// Time-stamp cycles for one entry and exit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Boundary {
    pub plain: f64,
    /// The cycles if the jump into the trace is a retpoline.
    pub with_retpoline: f64,
}

// A template, to whose first byte the image leaves.
global_asm!(
    ".pushsection .rodata",
    ".irp name, start, entry, end",
    ".globl underpass_rounds_\\name",
    ".hidden underpass_rounds_\\name",
    ".endr",
    "underpass_rounds_start:",
    "dec qword ptr [rsp + {regs} + 16]",
    "jz 5f",
    "2:",
    "mov r12, rsp",
    "xor esi, esi",
    "mov rax, [rsp + {regs} + 8]",
    "cmp byte ptr [rsp + {regs} + 24], 0",
    "jne 3f",
    "jmp rax",
    "3:",
    "call 4f",
    "int3",
    "4:",
    "mov [rsp], rax",
    "ret",
    "5:",
    "add rsp, {regs} + 32",
    ".irp saved, r15, r14, r13, r12, rbp, rbx",
    "pop \\saved",
    ".endr",
    "ret",
    "underpass_rounds_entry:",
    ".irp saved, rbx, rbp, r12, r13, r14, r15, rcx, rdx, rsi, rdi",
    "push \\saved",
    ".endr",
    "sub rsp, {regs}",
    "mov r15, rdi",
    "jmp 2b",
    "underpass_rounds_end:",
    ".popsection",
    regs = const UP_FRAME_REGS,
);

type Rounds = unsafe extern "C" fn(regs: &mut up_regs, head: u64, rounds: u64, retpoline: bool);

unsafe extern "C" {
    static underpass_rounds_start: u8;
    static underpass_rounds_entry: u8;
    static underpass_rounds_end: u8;
}

/// Times the entry and exit of a trace that has `verdict`, and whose list of borrowed registers is
/// `opening`.
pub(crate) fn time(opening: &[u8], verdict: &up_verdict) -> Result<Boundary, MapError> {
    let start = &raw const underpass_rounds_start;
    let offset = |label: *const u8| label.addr() - start.addr();
    // SAFETY: the labels enclose the template, which is read-only data.
    let template = unsafe { slice::from_raw_parts(start, offset(&raw const underpass_rounds_end)) };
    let size = opening.len() + UP_IMAGE_EXTRA as usize;
    let mut memory = Mapping::anywhere(size + template.len(), Mapping::CODE)?;
    let (address, bytes) = (memory.address(), memory.bytes_mut());
    bytes[UP_IMAGE_CODE as usize..][..opening.len()].copy_from_slice(opening);
    bytes[size..][..template.len()].copy_from_slice(template);
    let link = up_link {
        ran: size as u64,
        ..up_link::default()
    };
    let entry = address as usize + size + offset(&raw const underpass_rounds_entry);
    // SAFETY: the mapping has room for the code and UP_IMAGE_EXTRA, and the template is such a function.
    let (head, rounds) = unsafe {
        let head = up_image_link(bytes.as_mut_ptr(), opening.len() as u32, verdict, &link);
        (head, mem::transmute::<usize, Rounds>(entry))
    };

    let least = |retpoline| {
        let mut regs = up_regs::default();
        // SAFETY: the image has no code of its own, and touches only `regs` and the slots.
        let sample = |_| unsafe {
            let before = _rdtsc();
            rounds(&mut regs, address + u64::from(head), ROUNDS, retpoline);
            _rdtsc() - before
        };
        (0..SAMPLES).map(sample).min().unwrap_or(0) as f64 / ROUNDS as f64
    };
    Ok(Boundary {
        plain: least(false),
        with_retpoline: least(true),
    })
}
