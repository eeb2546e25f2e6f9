//! Lends this thread's CPU to foreign code, and takes it back at a fault or a trap.

use std::arch::{asm, global_asm};
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::mem::{self, offset_of};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use underpass_abi::sys::up_regs;
use underpass_verifier::sys::up_outcome;

use crate::mapping::{MapError, Mapping};
use crate::points::Points;
use crate::state::{Fpu, State};

const SIGNALS: [Signal; 5] = [
    Signal::SIGSEGV,
    Signal::SIGBUS,
    Signal::SIGILL,
    Signal::SIGFPE,
    Signal::SIGTRAP,
];
const SIGNAL_STACK_SIZE: usize = 1 << 18;
const TRAP_FLAG: u64 = 0x100;
/// The interrupt flag, and the bit that is always set.
const FIXED_FLAGS: u64 = 0x202;
/// Copies of each way in. Each target gets its own, so that the jump to it is always predicted.
const LANES: usize = 64;
const LANE_SIZE: usize = 256;
const HWCAP2_FSGSBASE: u64 = 2;

#[derive(Debug, thiserror::Error)]
pub enum CpuError {
    #[error("the harness needs XSAVE, BMI2 and FSGSBASE, and this CPU or kernel lacks one")]
    Features,
    #[error("cannot catch faults: {0}")]
    Signals(#[from] Errno),
    #[error(transparent)]
    Map(#[from] MapError),
}

/// The signal that took the CPU back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    pub signal: Signal,
    /// Its `si_addr`.
    pub address: u64,
}

/// What Rust, `switch.s` and the signal handler share.
#[repr(C)]
struct Switch {
    regs: up_regs,
    fs_base: u64,
    /// Null unless foreign code runs.
    fpu: *mut Fpu,
    host_sp: u64,
    /// The entry point of the image that runs, or 0.
    image: u64,
    /// The points of the trace in that image.
    points: *const Points,
    outcome: up_outcome,
    started: u32,
    stopped: u32,
    signal: c_int,
    signal_address: u64,
    signal_ip: u64,
}

// SAFETY: zero is a value of every field.
static mut SWITCH: Switch = unsafe { mem::zeroed() };
static INITIAL_FPU: Fpu = Fpu::INITIAL;
/// Whoever holds this lock may use `SWITCH`.
static OWNER: Mutex<()> = Mutex::new(());
static SIGNAL_STACK: AtomicU64 = AtomicU64::new(0);
static EARLIER_ACTIONS: OnceLock<Result<Vec<SigAction>, Errno>> = OnceLock::new();

global_asm!(
    include_str!("switch.s"),
    switch = sym SWITCH,
    initial_fpu = sym INITIAL_FPU,
    components = const Fpu::COMPONENTS,
    lanes = const LANES,
    lane_size = const LANE_SIZE,
    regs = const offset_of!(Switch, regs),
    ip = const offset_of!(Switch, regs.ip),
    sp = const offset_of!(Switch, regs.sp),
    flags = const offset_of!(Switch, regs.flags),
    fs_base = const offset_of!(Switch, fs_base),
    fpu = const offset_of!(Switch, fpu),
    host_sp = const offset_of!(Switch, host_sp),
    image = const offset_of!(Switch, image),
    outcome = const offset_of!(Switch, outcome),
    started = const offset_of!(Switch, started),
    stopped = const offset_of!(Switch, stopped),
);

// Labels, not functions: only their addresses are of use.
unsafe extern "C" {
    static underpass_switch: u8;
    static underpass_call_image: u8;
    static underpass_step_original: u8;
    static underpass_step_requested: u8;
    static underpass_run_original: u8;
    static underpass_original_done: u8;
    static underpass_leave: u8;
}

/// How a call of an image ended.
pub(crate) struct Returned {
    pub outcome: up_outcome,
    /// The address of the instruction that faulted, if one did.
    pub fault: Option<(u64, Stop)>,
}

/// The right to run foreign code. A process has one, and it stays on the thread that took it.
pub struct Cpu {
    lanes: HashMap<u64, usize>,
    earlier_stack: libc::stack_t,
    _stack: Mapping,
    _owner: MutexGuard<'static, ()>,
}

impl Cpu {
    /// Waits until no other thread has the CPU.
    pub fn take() -> Result<Self, CpuError> {
        // SAFETY: getauxval has no preconditions.
        let fs_base = unsafe { libc::getauxval(libc::AT_HWCAP2) } & HWCAP2_FSGSBASE != 0;
        if !(fs_base && is_x86_feature_detected!("xsave") && is_x86_feature_detected!("bmi2")) {
            return Err(CpuError::Features);
        }
        let owner = OWNER.lock().unwrap_or_else(PoisonError::into_inner);
        EARLIER_ACTIONS.get_or_init(catch_signals).clone()?;

        let mut stack = Mapping::anywhere(SIGNAL_STACK_SIZE, Mapping::DATA)?;
        let ours = libc::stack_t {
            ss_sp: stack.bytes_mut().as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_SIZE,
        };
        let mut earlier_stack = ours;
        // SAFETY: the stack stays mapped until drop has put the earlier one back.
        Errno::result(unsafe { libc::sigaltstack(&ours, &mut earlier_stack) })?;
        SIGNAL_STACK.store(stack.address(), Relaxed);
        Ok(Self {
            lanes: HashMap::new(),
            earlier_stack,
            _stack: stack,
            _owner: owner,
        })
    }

    /// Original code that jumps here ends its run without a signal, and keeps its first `ip`.
    pub fn way_out() -> u64 {
        &raw const underpass_original_done as u64
    }

    /// Runs the code at `state.regs.ip` until it raises a signal or takes the way out.
    ///
    /// # Safety
    /// The code must make no system call, and write to no memory that Rust is using.
    #[inline(always)]
    pub unsafe fn run(&mut self, state: &mut State) -> Option<Stop> {
        let way_in = self.lane(&raw const underpass_run_original, state.regs.ip);
        // SAFETY: the caller vouches for the code.
        unsafe { self.switch(state, way_in) }
    }

    /// Runs one instruction, or one round of one with a `rep` prefix. That ends in `SIGTRAP`.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn step(&mut self, state: &mut State) -> Stop {
        // SAFETY: the caller vouches for the code.
        unsafe { self.switch(state, &raw const underpass_step_original) }
            .expect("the trap flag ends every step")
    }

    /// Calls an image. A fault in it resumes at its landing in `points`.
    ///
    /// # Safety
    /// `entry` must be that of a linked image, which writes to no memory that Rust is using.
    #[inline(always)]
    pub(crate) unsafe fn call(
        &mut self,
        state: &mut State,
        entry: u64,
        points: &Points,
    ) -> Returned {
        let way_in = self.lane(&raw const underpass_call_image, entry);
        // SAFETY: we own SWITCH, and the caller vouches for the image.
        unsafe {
            SWITCH.image = entry;
            SWITCH.points = points;
            let stop = self.switch(state, way_in);
            SWITCH.image = 0;
            Returned {
                outcome: SWITCH.outcome,
                fault: stop.map(|stop| (SWITCH.signal_ip, stop)),
            }
        }
    }

    /// The time-stamp cycles of the last run or call, with those of getting in and out.
    pub fn cycles(&self) -> u32 {
        // SAFETY: we own SWITCH.
        unsafe { SWITCH.stopped.wrapping_sub(SWITCH.started) }
    }

    fn lane(&mut self, first: *const u8, target: u64) -> *const u8 {
        let next = self.lanes.len() % LANES;
        first.wrapping_add(*self.lanes.entry(target).or_insert(next) * LANE_SIZE)
    }

    /// Inlined, since returning from it would take an entry off the return predictor.
    #[inline(always)]
    unsafe fn switch(&mut self, state: &mut State, way_in: *const u8) -> Option<Stop> {
        // SAFETY: we own SWITCH. switch.s restores the registers that are not declared here, and
        // leaves the FPU in its initial state.
        unsafe {
            SWITCH.regs = state.regs;
            SWITCH.regs.flags = state.regs.flags & State::FLAGS | FIXED_FLAGS;
            SWITCH.fs_base = state.fs_base;
            SWITCH.fpu = &raw mut state.fpu;
            SWITCH.signal = 0;
            asm!(
                "lea rcx, [rip + 2f]",
                "jmp {switch}",
                "2:",
                switch = sym underpass_switch,
                inout("rsi") way_in => _,
                out("r12") _, out("r13") _, out("r14") _, out("r15") _,
                clobber_abi("C"),
            );
            SWITCH.fpu = ptr::null_mut();
            state.regs = SWITCH.regs;
            Some(Stop {
                signal: Signal::try_from(SWITCH.signal).ok()?,
                address: SWITCH.signal_address,
            })
        }
    }
}

impl Drop for Cpu {
    fn drop(&mut self) {
        SIGNAL_STACK.store(0, Relaxed);
        // SAFETY: this is the stack that the thread had before.
        unsafe { libc::sigaltstack(&self.earlier_stack, ptr::null_mut()) };
    }
}

fn catch_signals() -> Result<Vec<SigAction>, Errno> {
    let handler = SigHandler::SigAction(on_signal);
    let action = SigAction::new(handler, SaFlags::SA_ONSTACK, SigSet::empty());
    // SAFETY: the handler is async-signal-safe.
    let install = |&signal| unsafe { sigaction(signal, &action) };
    SIGNALS.iter().map(install).collect()
}

/// Runs with the foreign `%fs` base, so it may not touch thread-local storage.
extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    use libc::*;
    const GENERAL: [c_int; 16] = [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    let [ip, sp, flags] = [REG_RIP, REG_RSP, REG_EFL].map(|index| index as usize);

    if (context as u64).wrapping_sub(SIGNAL_STACK.load(Relaxed)) >= SIGNAL_STACK_SIZE as u64 {
        return disown(number);
    }
    // SAFETY: the frame is on the owner's signal stack, so this is the owner's thread.
    let switch = unsafe { (&raw mut SWITCH).as_mut().unwrap_unchecked() };
    if switch.fpu.is_null() {
        return disown(number);
    }
    // SAFETY: the kernel passes a ucontext_t, whose registers are 64-bit words.
    let saved: &mut [u64; 23] =
        unsafe { &mut *(&raw mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs).cast() };

    if saved[ip] == &raw const underpass_step_requested as u64 {
        for (index, value) in GENERAL.into_iter().zip(switch.regs.general()) {
            saved[index as usize] = value;
        }
        saved[ip] = switch.regs.ip;
        saved[flags] = switch.regs.flags | TRAP_FLAG;
        return;
    }

    switch.signal = number;
    // SAFETY: each of SIGNALS comes with an address.
    switch.signal_address = unsafe { (*info).si_addr() } as u64;
    switch.signal_ip = saved[ip];
    if switch.image == 0 {
        for (index, register) in GENERAL.into_iter().zip(switch.regs.general_mut()) {
            *register = saved[index as usize];
        }
        switch.regs.ip = saved[ip];
        switch.regs.flags = saved[flags];
        saved[ip] = &raw const underpass_leave as u64;
        saved[sp] = switch.host_sp;
        saved[flags] = FIXED_FLAGS;
        return;
    }
    // SAFETY: `call` borrows them for as long as the image runs.
    match unsafe { &*switch.points }.landing(saved[ip]) {
        Some(landing) => saved[ip] = landing,
        None => disown(number),
    }
}

/// Restores the earlier handler for a fault that the foreign code did not cause. The fault then
/// recurs, and reaches that handler.
fn disown(signal: c_int) {
    let earlier = EARLIER_ACTIONS.get().into_iter().flatten().flatten();
    for (ours, action) in SIGNALS.into_iter().zip(earlier) {
        if ours as c_int == signal {
            // SAFETY: the process had this action before.
            let _ = unsafe { sigaction(ours, action) };
        }
    }
}
