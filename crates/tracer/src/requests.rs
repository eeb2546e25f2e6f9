//! The requests that `nix` lacks, or cannot make with a real-time signal.

use std::mem::{self, MaybeUninit};

use libc::{c_int, c_uint};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
const NT_X86_XSTATE: usize = 0x202;
/// Restart the call, unless a signal handler runs.
const ERESTARTNOHAND: i64 = 514;

pub enum CallStop {
    Entry,
    Exit,
    /// Of a 32-bit call.
    Foreign,
}

/// `request` is one that takes a signal to deliver, or zero.
pub fn resume(request: c_uint, tid: Pid, signal: c_int) -> nix::Result<()> {
    // SAFETY: the requests that resume a thread use neither argument as a pointer.
    Errno::result(unsafe { libc::ptrace(request, tid.as_raw(), 0usize, signal as usize) }).map(drop)
}

/// The next change of the thread `only`, or else of any tracee or child, with its wait status.
pub fn poll(only: Option<Pid>) -> nix::Result<Option<(Pid, c_int)>> {
    let (wanted, mut status) = (only.map_or(-1, Pid::as_raw), 0);
    // SAFETY: the call writes one `int`, which outlives it.
    let tid = unsafe { libc::waitpid(wanted, &mut status, libc::__WALL | libc::WNOHANG) };
    Ok((Errno::result(tid)? > 0).then(|| (Pid::from_raw(tid), status)))
}

/// Copies as much of a stopped thread's XSAVE area as fits into `area`.
pub fn read_extended_state(tid: Pid, area: &mut [u8]) -> nix::Result<()> {
    let mut buffer = libc::iovec {
        iov_base: area.as_mut_ptr().cast(),
        iov_len: area.len(),
    };
    let (request, tid) = (libc::PTRACE_GETREGSET, tid.as_raw());
    // SAFETY: the kernel writes no more than the buffer's length.
    Errno::result(unsafe { libc::ptrace(request, tid, NT_X86_XSTATE, &raw mut buffer) }).map(drop)
}

pub fn call_stop(tid: Pid) -> nix::Result<CallStop> {
    let mut info = MaybeUninit::<libc::ptrace_syscall_info>::zeroed();
    let (request, size) = (libc::PTRACE_GET_SYSCALL_INFO, mem::size_of_val(&info));
    // SAFETY: the kernel writes at most `size` bytes, and any bytes are a valid value.
    let info = unsafe {
        Errno::result(libc::ptrace(request, tid.as_raw(), size, info.as_mut_ptr()))?;
        info.assume_init()
    };
    Ok(match info.op {
        _ if info.arch != AUDIT_ARCH_X86_64 => CallStop::Foreign,
        libc::PTRACE_SYSCALL_INFO_ENTRY => CallStop::Entry,
        _ => CallStop::Exit,
    })
}

pub fn blocked_signals(tid: Pid) -> nix::Result<u64> {
    let mut mask = 0u64;
    // SAFETY: the kernel writes the eight bytes of `mask`.
    let result =
        unsafe { libc::ptrace(libc::PTRACE_GETSIGMASK, tid.as_raw(), 8usize, &raw mut mask) };
    Errno::result(result).map(|_| mask)
}

pub fn block_signals(tid: Pid, mask: u64) -> nix::Result<()> {
    // SAFETY: the kernel reads the eight bytes of `mask`.
    let result = unsafe {
        libc::ptrace(
            libc::PTRACE_SETSIGMASK,
            tid.as_raw(),
            8usize,
            &raw const mask,
        )
    };
    Errno::result(result).map(drop)
}

/// Calls such as `epoll_wait` fail with `EINTR` when a tracer stops the thread. This has the
/// kernel restart them instead. It holds only at a stop on the way to signal delivery.
pub fn hide_interruption(tid: Pid) -> nix::Result<()> {
    let mut regs = ptrace::getregs(tid)?;
    let call = regs.orig_rax as i64;
    // An interrupted `close` has closed its descriptor, so it must not run again.
    if call >= 0 && call != libc::SYS_close && regs.rax as i64 == -i64::from(libc::EINTR) {
        regs.rax = -ERESTARTNOHAND as u64;
        ptrace::setregs(tid, regs)?;
    }
    Ok(())
}
