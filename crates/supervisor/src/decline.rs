//! The reasons for which the module keeps a thread native, by their names in reports.

use std::collections::BTreeMap;

use underpass_abi::sys::*;

const DECLINE_NAMES: [(up_decline, &str); UP_DECLINE_KINDS as usize] = [
    (UP_DECLINE_TRACED, "traced"),
    (UP_DECLINE_SYSCALL_TRACING, "syscall_tracing"),
    (UP_DECLINE_FLAGS, "flags"),
    (UP_DECLINE_BREAKPOINT, "breakpoint"),
    (UP_DECLINE_TSC, "tsc"),
    (UP_DECLINE_VIRTUAL_TIMER, "virtual_timer"),
    (UP_DECLINE_RSEQ_FENCE, "rseq_fence"),
    (UP_DECLINE_SHADOW_STACK, "shadow_stack"),
    (UP_DECLINE_SEGMENT_BASE, "segment_base"),
    (UP_DECLINE_OWN_DISPATCH, "own_dispatch"),
    (UP_DECLINE_COMPAT, "compat"),
];

/// The calls at which a thread was kept native, by reason.
pub fn declined(totals: &up_totals) -> BTreeMap<String, u64> {
    let named = DECLINE_NAMES.map(|(kind, name)| (name.into(), totals.declined[kind as usize]));
    named.into()
}

/// For an operator, what lies behind one of the names in [`declined`].
pub fn decline_cause(name: &str) -> &'static str {
    let kind = DECLINE_NAMES.iter().find(|it| it.1 == name);
    match kind.map_or(UP_DECLINE_KINDS, |it| it.0) {
        UP_DECLINE_TRACED => "a debugger or strace is attached",
        UP_DECLINE_SYSCALL_TRACING => "the kernel does other work at each call, as for a tracer",
        UP_DECLINE_FLAGS => "the trap, direction or alignment flag is set",
        UP_DECLINE_BREAKPOINT => "a hardware breakpoint is set",
        UP_DECLINE_TSC => "the program has switched rdtsc off",
        UP_DECLINE_VIRTUAL_TIMER => {
            "a profiler samples user mode alone with a hardware counter, or a CPU has no tick"
        }
        UP_DECLINE_SHADOW_STACK => "the program has a shadow stack",
        UP_DECLINE_SEGMENT_BASE => "its thread-local storage lies above 2^47",
        UP_DECLINE_OWN_DISPATCH => "the program intercepts its own system calls",
        UP_DECLINE_COMPAT => "the program makes 32-bit calls",
        _ => "the module gives no more than this name",
    }
}
