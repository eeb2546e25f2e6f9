//! Takes one traced thread from each stop to the next.
//!
//! A thread is let go only from a stop on its way to signal delivery. There a call that we broke
//! off can still be restarted, and no trap of ours is left pending.

use std::time::Duration;

use libc::{SIGTRAP, c_int};
use nix::sys::ptrace::{Options, getregs, getsiginfo, interrupt, seize};
use nix::unistd::{Pid, getpid};

use crate::observer::{Next, Observer, Stop};
use crate::requests::{self, CallStop};
use crate::thread::Thread;

const TRAP_BIT: u64 = 1 << (SIGTRAP - 1);
/// A thread in uninterruptible sleep does not stop. The kernel lets go of it when we exit.
pub const RELEASE_LIMIT: Duration = Duration::from_secs(5);
/// Under a tracer, exec ignores set-user-ID bits, and a process's end waits for the tracer.
const UNFOLLOWED_CALLS: [i64; 4] = [
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

pub struct Tracee {
    thread: Thread,
    has_stopped_before: bool,
    /// It is let go at the next stop that allows that.
    pub leaving: bool,
    /// While it is being stepped: the signals that it had blocked.
    stepping: Option<u64>,
}

#[derive(PartialEq)]
pub enum Fate {
    Followed,
    /// It has been let go, or has ended.
    Released,
}

impl Tracee {
    /// Starts to trace `thread`, which stops soon after.
    pub fn seize(thread: Thread) -> nix::Result<Self> {
        let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACEEXIT;
        seize(thread.tid, options)?;
        interrupt(thread.tid)?;
        Ok(Self {
            thread,
            has_stopped_before: false,
            leaving: false,
            stepping: None,
        })
    }

    /// For a thread that was given up because it did not stop in time, and is still traced.
    pub fn abandoned(tid: Pid) -> Self {
        Self {
            thread: Thread { pid: tid, tid },
            has_stopped_before: true,
            leaving: true,
            stepping: None,
        }
    }

    /// Makes it stop, so that it can be let go.
    pub fn recall(&mut self) {
        self.leaving = true;
        // This fails only if the thread has ended, which a wait then reports.
        let _ = interrupt(self.thread.tid);
    }

    pub fn is_stepping(&self) -> bool {
        self.stepping.is_some()
    }

    pub fn is_ours(&self) -> bool {
        let status = self.thread.task().and_then(|task| task.status().ok());
        status.is_some_and(|status| status.tracerpid == getpid().as_raw())
    }

    /// Acts on a wait `status` of the thread. With `recalled`, the time for following it is over.
    pub fn handle(&mut self, status: c_int, recalled: bool, observer: &mut impl Observer) -> Fate {
        if !libc::WIFSTOPPED(status) {
            return Fate::Released;
        }
        // A request fails only if the thread was killed, and then its end is still to be reported.
        self.at_stop(status, recalled, observer)
            .unwrap_or(Fate::Followed)
    }

    fn at_stop(
        &mut self,
        status: c_int,
        recalled: bool,
        observer: &mut impl Observer,
    ) -> nix::Result<Fate> {
        let (thread, tid) = (self.thread, self.thread.tid);
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        let is_first = !std::mem::replace(&mut self.has_stopped_before, true);
        if is_first {
            self.leaving |= matches!(observer.stopped(thread, Stop::First), Next::Leave);
        }

        if event == libc::PTRACE_EVENT_EXIT {
            return self.release(0, observer);
        }
        if signal == SIGTRAP | 0x80 {
            return self.at_call(observer);
        }
        if event == libc::PTRACE_EVENT_STOP && self.stepping.is_some() {
            // The step's trap may be pending, and would kill it if we left now.
            self.leaving = true;
            return self.resume(libc::PTRACE_SINGLESTEP, 0);
        }
        let is_step = self.stepping.is_some()
            && signal == SIGTRAP
            && getsiginfo(tid)?.si_code == libc::TRAP_TRACE;
        if is_step && !self.leaving {
            match observer.stopped(thread, Stop::Step(&getregs(tid)?)) {
                Next::Step => return self.resume(libc::PTRACE_SINGLESTEP, 0),
                Next::Call => {}
                Next::Leave => self.leaving = true,
            }
        }

        requests::hide_interruption(tid)?;
        // Any such stop but the one that we asked for is job control, which we stay out of.
        self.leaving |=
            recalled || (event == libc::PTRACE_EVENT_STOP && !(is_first && signal == SIGTRAP));
        let deliver = if is_step || event != 0 { 0 } else { signal };
        if self.leaving {
            return self.release(deliver, observer);
        }
        self.end_stepping()?;
        self.resume(libc::PTRACE_SYSCALL, deliver)
    }

    fn at_call(&mut self, observer: &mut impl Observer) -> nix::Result<Fate> {
        let (thread, tid) = (self.thread, self.thread.tid);
        let regs = getregs(tid)?;
        let next = match requests::call_stop(tid)? {
            CallStop::Entry if UNFOLLOWED_CALLS.contains(&(regs.orig_rax as i64)) => {
                return self.release(0, observer);
            }
            _ if self.leaving => Next::Leave,
            CallStop::Entry => observer.stopped(thread, Stop::Entry(&regs)),
            CallStop::Exit => observer.stopped(thread, Stop::Exit(&regs)),
            CallStop::Foreign => Next::Leave,
        };
        match next {
            Next::Step if self.begin_stepping()? => self.resume(libc::PTRACE_SINGLESTEP, 0),
            Next::Step | Next::Call => self.resume(libc::PTRACE_SYSCALL, 0),
            Next::Leave => {
                self.leaving = true;
                interrupt(tid)?;
                self.resume(libc::PTRACE_CONT, 0)
            }
        }
    }

    /// A step's trap resets the action for SIGTRAP if the program ignores or blocks that signal. So
    /// a thread is not stepped while SIGTRAP is ignored or pending, and a block is lifted meanwhile.
    fn begin_stepping(&mut self) -> nix::Result<bool> {
        let status = self.thread.task().and_then(|task| task.status().ok());
        if status.is_none_or(|it| (it.sigign | it.sigpnd | it.shdpnd) & TRAP_BIT != 0) {
            return Ok(false);
        }
        let blocked = requests::blocked_signals(self.thread.tid)?;
        if blocked & TRAP_BIT != 0 {
            requests::block_signals(self.thread.tid, blocked & !TRAP_BIT)?;
        }
        self.stepping = Some(blocked);
        Ok(true)
    }

    fn end_stepping(&mut self) -> nix::Result<()> {
        match self.stepping.take() {
            Some(blocked) if blocked & TRAP_BIT != 0 => {
                requests::block_signals(self.thread.tid, blocked)
            }
            _ => Ok(()),
        }
    }

    fn resume(&self, request: libc::c_uint, signal: c_int) -> nix::Result<Fate> {
        requests::resume(request, self.thread.tid, signal).map(|()| Fate::Followed)
    }

    fn release(&mut self, signal: c_int, observer: &mut impl Observer) -> nix::Result<Fate> {
        self.end_stepping()?;
        observer.leaving(self.thread);
        requests::resume(libc::PTRACE_DETACH, self.thread.tid, signal).map(|()| Fate::Released)
    }
}
