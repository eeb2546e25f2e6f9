//! Measurements of the running machine.

use std::arch::asm;
use std::arch::x86_64::__cpuid;
use std::time::Instant;

const BATCHES: usize = 8;

/// The time of the fastest of several batches, since interrupts and neighbours only add time.
fn fastest(batches: usize, batch: &mut dyn FnMut()) -> u128 {
    let timed = |_| {
        let start = Instant::now();
        batch();
        start.elapsed().as_nanos()
    };
    (0..batches).map(timed).min().unwrap_or(0)
}

/// The time of the fastest batch, less what it takes to read the clock.
fn fastest_ns(mut batch: impl FnMut()) -> f64 {
    fastest(BATCHES, &mut batch)
        .saturating_sub(fastest(BATCHES, &mut || ()))
        .max(1) as f64
}

/// getuid has the cheapest handler there is, and any seccomp policy allows it.
fn make_null_calls(calls: u32) {
    for _ in 0..calls {
        // SAFETY: getuid takes no arguments and changes nothing.
        unsafe { libc::syscall(libc::SYS_getuid) };
    }
}

/// The time of the cheapest system call, in the fastest of `batches` of `calls` each.
///
/// It includes a share of reading the clock, which cancels in the difference of two such figures.
pub fn null_call_ns(batches: usize, calls: u32) -> f64 {
    fastest(batches, &mut || make_null_calls(calls)) as f64 / f64::from(calls)
}

pub fn transition_ns(instruction_ns: f64) -> f64 {
    const CALLS: u32 = 16;
    const HANDLER_INSTRUCTIONS: f64 = 70.0;
    let call_ns = fastest_ns(|| make_null_calls(CALLS)) / f64::from(CALLS);
    (call_ns - HANDLER_INSTRUCTIONS * instruction_ns).max(call_ns / 2.0)
}

/// Dependent additions run at one a cycle, about the pace of code just after a system call.
pub fn instruction_ns() -> f64 {
    const ROUNDS: u64 = 256;
    let batch = || {
        // SAFETY: only the two named registers and the flags change.
        unsafe {
            asm!(
                "2:", ".rept 14", "add {sum}, {rounds}", ".endr", "dec {rounds}", "jnz 2b",
                sum = inout(reg) 0u64 => _, rounds = inout(reg) ROUNDS => _,
                options(nomem, nostack),
            );
        }
    };
    fastest_ns(batch) / (16 * ROUNDS) as f64
}

/// AMD's CPUs before Zen 3, and Hygon's, take several cycles for each bit of the mask.
pub fn pext_is_slow() -> bool {
    #[allow(unused_unsafe)]
    // SAFETY: every x86-64 CPU has leaf 1.
    let signature = unsafe { __cpuid(1) }.eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    matches!(family, 0x15 | 0x17 | 0x18)
}

/// Whether QEMU emulates this CPU, so that its clock says nothing about speed.
pub fn is_emulated() -> bool {
    const HYPERVISOR_LEAF: u32 = 0x4000_0000;
    #[allow(unused_unsafe)]
    // SAFETY: `cpuid` accepts any leaf.
    let leaf = unsafe { __cpuid(HYPERVISOR_LEAF) };
    [leaf.ebx, leaf.ecx, leaf.edx]
        .map(u32::to_le_bytes)
        .concat()
        == b"TCGTCGTCGTCG"
}
