//! Copies the registers and the memory of a thread as its system calls return.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::unistd::Pid;
use procfs::process::{MemoryMap, Process};
use underpass_abi::sys::up_regs;
use underpass_tracer::{Held, Next, Progress, Stop, Thread, read_extended_state};

use crate::state::{Fpu, State};

/// After this long in one call, the thread may be waiting for one of the other threads.
const STALL: Duration = Duration::from_millis(500);
/// Where the kernel describes the area, in bytes that the CPU leaves to software.
const XSTATE_DESCRIPTION: Range<usize> = 464..512;
/// The results with which the kernel marks a call that it is about to start again.
const RESTARTS: Range<i64> = -516..-511;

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

pub(crate) fn regions(pid: Pid) -> io::Result<Vec<MemoryMap>> {
    let maps = Process::new(pid.as_raw()).and_then(|process| process.maps());
    maps.map(|maps| maps.0).map_err(io::Error::other)
}

pub(crate) struct Tracee {
    tid: Pid,
    memory: File,
}

impl Tracee {
    /// Calls `visit` at each of the next `count` returns from a call, while the thread is stopped.
    pub fn at_returns<E: From<TraceeError>>(
        tid: Pid,
        count: usize,
        patience: Duration,
        mut visit: impl FnMut(&Self, State) -> Result<(), E>,
    ) -> Result<(), E> {
        let end = Instant::now() + patience;
        // `/proc` has the whole process under the id of any of its threads.
        let mut held = Held::seize(Thread { pid: tid, tid }).map_err(TraceeError::from)?;
        let tracee = Self::open(tid)?;
        let mut siblings = tracee.stop_siblings()?;
        let (mut left, mut result) = (count, Ok(()));
        while left > 0 && result.is_ok() {
            let mut observer = |stop: Stop| {
                if let Stop::Exit(regs) = stop
                    && !RESTARTS.contains(&(regs.rax as i64))
                {
                    left -= 1;
                    let state = tracee.state(regs).map_err(E::from);
                    result = state.and_then(|state| visit(&tracee, state));
                }
                Next::Call
            };
            match held.advance(end.min(Instant::now() + STALL), &mut observer) {
                Progress::Gone => return Err(TraceeError::Ended.into()),
                _ if left > 0 && Instant::now() >= end => return Err(TraceeError::Idle.into()),
                Progress::TimedOut => siblings.clear(),
                Progress::Resumed => {}
            }
        }
        result
    }

    fn open(tid: Pid) -> Result<Self, TraceeError> {
        let memory = File::open(format!("/proc/{tid}/mem"))?;
        Ok(Self { tid, memory })
    }

    /// The other threads stay stopped, or a runtime's monitor would react to this one's slow calls.
    fn stop_siblings(&self) -> Result<Vec<Held>, TraceeError> {
        let tasks = Process::new(self.tid.as_raw()).and_then(|process| process.tasks());
        let tasks = tasks.map_err(io::Error::other)?.flatten();
        let siblings = tasks
            .map(|task| Pid::from_raw(task.tid))
            .filter(|&tid| tid != self.tid);
        let seize = |tid| Held::seize(Thread { pid: self.tid, tid }).ok();
        Ok(siblings.filter_map(seize).collect())
    }

    fn state(&self, regs: &libc::user_regs_struct) -> Result<State, TraceeError> {
        let mut fpu = Fpu::INITIAL;
        read_extended_state(self.tid, &mut fpu.0)?;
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

    pub fn regions(&self) -> io::Result<Vec<MemoryMap>> {
        regions(self.tid)
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.memory.read_exact_at(bytes, address)
    }
}
