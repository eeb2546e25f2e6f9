//! What starting a guest takes in either emulator.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};

use crate::machine::Machine;
use crate::protocol;

pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Ends the guest at the kernel's first fault, while the log still ends with the cause.
const STOP_ON_FAULT: &str =
    "panic=-1 oops=panic panic_on_warn=1 softlockup_panic=1 sysctl.kernel.panic_on_rcu_stall=1";

/// A busy host stalls the guest, which these checks would take for broken timers.
const TRUST_TIMERS: &str = "no_timer_check tsc=reliable";

/// What a guest boots from.
pub struct Boot<'a> {
    /// QEMU's executable, or the root of Bochs.
    pub emulator: &'a Path,
    pub kernel_image: &'a Path,
    pub initramfs: &'a File,
    pub disk: Option<&'a File>,
    pub memory_mib: u64,
    pub kvm: bool,
}

/// An emulator, which the kernel kills when the thread that spawns it ends.
pub fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let parent = getpid();
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != parent {
                return Err(io::ErrorKind::Interrupted.into());
            }
            Ok(())
        });
    }
    command
}

/// The guest kernel's command line. `own` has the arguments that this emulator needs.
pub fn kernel_arguments(machine: &Machine, own: &str) -> String {
    let pti = if machine.pti { "on" } else { "off" };
    // The serial port is slow, so the boot prints only warnings unless someone keeps the log.
    let level = if machine.console.is_some() { 7 } else { 5 };
    format!(
        "console=ttyS0 loglevel={level} printk.devkmsg=on cryptomgr.notests {STOP_ON_FAULT} \
         {TRUST_TIMERS} pti={pti} {own} rdinit={} {} -- {}",
        protocol::EXECUTABLE,
        machine.append,
        protocol::SUBCOMMAND,
    )
}

pub fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Passes `file` on to `command`, and returns the path under which it can be opened there.
pub fn inherit(command: &mut Command, file: &File) -> String {
    let fd = file.as_raw_fd();
    // SAFETY: the closure makes one system call, on a descriptor that is open until the spawn.
    unsafe {
        command.pre_exec(move || {
            fcntl(
                BorrowedFd::borrow_raw(fd),
                FcntlArg::F_SETFD(FdFlag::empty()),
            )?;
            Ok(())
        });
    }
    path_of(file)
}

/// Waits for `child`. Gives `None` if it had to be killed, at `limit` or on `cancel`.
pub fn wait(
    mut child: Child,
    limit: Duration,
    cancel: &AtomicBool,
) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit && !cancel.load(Ordering::Relaxed) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait().map(|_| None)
}
