//! A thread that is held at its system calls, so that its state can be copied.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use underpass_abi::sys::up_regs;

use crate::state::{Fpu, State};

const NT_X86_XSTATE: usize = 0x202;
/// After this long in one call, the subject may be waiting for one of the other threads.
const STALL: Duration = Duration::from_millis(500);
/// Where the kernel describes the area, in bytes that the CPU leaves to software.
const XSTATE_DESCRIPTION: Range<usize> = 464..512;

#[derive(Debug, thiserror::Error)]
pub enum TraceeError {
    #[error("cannot trace the process: {0}")]
    Ptrace(#[from] Errno),
    #[error("cannot read the process's memory: {0}")]
    Memory(#[from] io::Error),
    #[error("the process ended before its paths were captured; give it more work")]
    Ended,
    #[error("the process makes too few system calls; capture it under load")]
    Idle,
}

/// One line of a memory map.
pub(crate) struct Region {
    pub range: Range<u64>,
    pub executable: bool,
    pub name: String,
}

pub(crate) fn regions(process: &str) -> io::Result<Vec<Region>> {
    let parse = |line: &str| {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Region {
            range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            executable: fields.next()?.contains('x'),
            name: fields.nth(3).unwrap_or_default().into(),
        })
    };
    let maps = fs::read_to_string(format!("/proc/{process}/maps"))?;
    Ok(maps.lines().filter_map(parse).collect())
}

struct Seized {
    thread: Pid,
    stopped: bool,
}

impl Seized {
    fn new(thread: Pid) -> Result<Self, Errno> {
        ptrace::seize(thread, Options::PTRACE_O_TRACESYSGOOD)?;
        let seized = Self {
            thread,
            stopped: false,
        };
        ptrace::interrupt(thread)?;
        Ok(seized)
    }
}

impl Drop for Seized {
    fn drop(&mut self) {
        let mut signal = None;
        if !self.stopped
            && ptrace::interrupt(self.thread).is_ok()
            && let Ok(WaitStatus::Stopped(_, due)) = waitpid(self.thread, Some(WaitPidFlag::__WALL))
        {
            signal = Some(due);
        }
        let _ = ptrace::detach(self.thread, signal);
    }
}

pub(crate) struct Tracee {
    subject: Seized,
    /// They stay stopped, or a runtime's monitor would react to the subject's slow calls.
    siblings: Vec<Seized>,
    memory: File,
    deadline: Instant,
}

impl Tracee {
    pub fn seize(thread: Pid, patience: Duration) -> Result<Self, TraceeError> {
        let subject = Seized::new(thread)?;
        let siblings = fs::read_dir(format!("/proc/{thread}/task"))?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .map(Pid::from_raw)
            .filter(|&sibling| sibling != thread)
            .filter_map(|sibling| Seized::new(sibling).ok());
        Ok(Self {
            subject,
            siblings: siblings.collect(),
            memory: File::open(format!("/proc/{thread}/mem"))?,
            deadline: Instant::now() + patience,
        })
    }

    /// Lets the thread run until a call is about to return, and gives its state there.
    pub fn next_return(&mut self) -> Result<State, TraceeError> {
        let mut signal = None;
        loop {
            if self.subject.stopped {
                ptrace::syscall(self.subject.thread, signal.take())?;
                self.subject.stopped = false;
            }
            match self.wait()? {
                WaitStatus::Exited(..) | WaitStatus::Signaled(..) => {
                    return Err(TraceeError::Ended);
                }
                WaitStatus::Stopped(_, due) => signal = Some::<Signal>(due),
                WaitStatus::PtraceSyscall(thread) => {
                    let regs = ptrace::getregs(thread)?;
                    // The first is a call's entry, and the others are about to be restarted.
                    if !matches!((regs.rax as i64).wrapping_neg(), 38 | 512..=516) {
                        return self.state(&regs);
                    }
                }
                _ => {}
            }
        }
    }

    fn wait(&mut self) -> Result<WaitStatus, TraceeError> {
        let flags = WaitPidFlag::__WALL | WaitPidFlag::WNOHANG;
        let start = Instant::now();
        while Instant::now() < self.deadline {
            if start.elapsed() > STALL {
                self.siblings.clear();
            }
            match waitpid(self.subject.thread, Some(flags))? {
                WaitStatus::StillAlive => sleep(Duration::from_micros(50)),
                status => {
                    self.subject.stopped = true;
                    return Ok(status);
                }
            }
        }
        Err(TraceeError::Idle)
    }

    fn state(&self, regs: &libc::user_regs_struct) -> Result<State, TraceeError> {
        let mut fpu = Fpu::INITIAL;
        let mut area = libc::iovec {
            iov_base: fpu.0.as_mut_ptr().cast(),
            iov_len: Fpu::SIZE,
        };
        let thread = self.subject.thread.as_raw();
        // SAFETY: the kernel writes no more than the area's length.
        let result =
            unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread, NT_X86_XSTATE, &raw mut area) };
        Errno::result(result)?;
        fpu.0[XSTATE_DESCRIPTION].fill(0);
        fpu.set(
            Fpu::IN_USE,
            fpu.get(Fpu::IN_USE) & u64::from(Fpu::COMPONENTS),
        );

        let mut ours = up_regs {
            ip: regs.rip,
            flags: regs.eflags,
            ..up_regs::default()
        };
        let general = [
            regs.rax, regs.rcx, regs.rdx, regs.rbx, regs.rsp, regs.rbp, regs.rsi, regs.rdi,
            regs.r8, regs.r9, regs.r10, regs.r11, regs.r12, regs.r13, regs.r14, regs.r15,
        ];
        for (register, value) in ours.general_mut().into_iter().zip(general) {
            *register = value;
        }
        Ok(State {
            regs: ours,
            fs_base: regs.fs_base,
            fpu,
        })
    }

    pub fn regions(&self) -> io::Result<Vec<Region>> {
        regions(&self.subject.thread.to_string())
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(bytes, address)
    }
}
