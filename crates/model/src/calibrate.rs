//! Measurements of the running machine.

use std::arch::asm;
use std::arch::x86_64::__cpuid;
use std::time::Instant;

const BATCHES: usize = 8;

/// The fastest batch, less the clock's own cost: interrupts and neighbours only add time.
fn fastest_ns(mut batch: impl FnMut()) -> f64 {
    fn fastest(batch: &mut dyn FnMut()) -> u128 {
        let timed = |_| {
            let start = Instant::now();
            batch();
            start.elapsed().as_nanos()
        };
        (0..BATCHES).map(timed).min().unwrap_or(0)
    }
    fastest(&mut batch)
        .saturating_sub(fastest(&mut || ()))
        .max(1) as f64
}

pub fn transition_ns(instruction_ns: f64) -> f64 {
    const CALLS: u32 = 16;
    // The cheapest handler there is, and one that any seccomp policy allows.
    let batch = || {
        for _ in 0..CALLS {
            // SAFETY: getuid takes no arguments and changes nothing.
            unsafe { libc::syscall(libc::SYS_getuid) };
        }
    };
    const HANDLER_INSTRUCTIONS: f64 = 70.0;
    let call_ns = fastest_ns(batch) / f64::from(CALLS);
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
