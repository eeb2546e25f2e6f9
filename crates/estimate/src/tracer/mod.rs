//! Follows threads with ptrace for a moment, and leaves them as they were.
//!
//! A thread is let go only from a stop on its way to signal delivery. There a call that we broke
//! off can still be restarted, and no trap of ours is left pending.

mod ptrace;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use libc::{SIGTRAP, c_int, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace::{Options, getregs, getsiginfo, interrupt, seize};
use nix::unistd::{Pid, getpid};

use self::ptrace::CallStop;
use crate::counters::Thread;
use crate::signals::Signals;

const TRAP_BIT: u64 = 1 << (SIGTRAP - 1);
/// A thread in uninterruptible sleep does not stop. The kernel lets go of it when we exit.
const RELEASE_LIMIT: Duration = Duration::from_secs(5);
/// Under a tracer, exec ignores set-user-ID bits, and a process's end waits for the tracer.
const UNFOLLOWED_CALLS: [i64; 4] = [
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

pub enum Stop<'a> {
    First,
    Entry(&'a user_regs_struct),
    Exit(&'a user_regs_struct),
    Step(&'a user_regs_struct),
}

pub enum Next {
    /// Run until a call starts or ends.
    Call,
    Step,
    Leave,
}

/// Called only while the thread is stopped.
pub trait Observer {
    fn stopped(&mut self, thread: Thread, stop: Stop) -> Next;
    fn leaving(&mut self, thread: Thread);
}

struct Tracee {
    thread: Thread,
    met: bool,
    leaving: bool,
    /// While it is being stepped: the signals that it had blocked.
    stepping: Option<u64>,
}

/// Follows `threads` for `duration`. A path that is being stepped then is the observer's to end.
/// Returns the threads that the kernel refused to have traced.
pub fn follow(
    threads: &[Thread],
    duration: Duration,
    signals: &mut Signals,
    observer: &mut impl Observer,
) -> Vec<Thread> {
    let (mut tracees, mut refused) = (BTreeMap::new(), Vec::new());
    let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACEEXIT;
    for &thread in threads {
        match seize(thread.tid, options).and_then(|()| interrupt(thread.tid)) {
            Ok(()) => drop(tracees.insert(thread.tid, Tracee::new(thread))),
            Err(Errno::EPERM) => refused.push(thread),
            Err(_) => {}
        }
    }

    let mut deadline = Instant::now() + duration;
    let mut recalled = false;
    while !tracees.is_empty() {
        match ptrace::poll() {
            Some((tid, status)) => handle(&mut tracees, tid, status, recalled, signals, observer),
            None => signals.wait(deadline),
        }
        let is_due = Instant::now() >= deadline;
        if !recalled && (is_due || signals.interrupted()) {
            recalled = true;
            deadline = Instant::now() + RELEASE_LIMIT;
            for tracee in tracees.values_mut().filter(|it| it.stepping.is_none()) {
                tracee.leaving = true;
                let _ = interrupt(tracee.thread.tid);
            }
        } else if is_due {
            // Never abandon one that is being stepped, unless it has slipped away by itself.
            tracees.retain(|_, tracee| tracee.stepping.is_some() && tracee.is_ours());
            deadline = Instant::now() + RELEASE_LIMIT;
        }
    }
    refused
}

fn handle(
    tracees: &mut BTreeMap<Pid, Tracee>,
    tid: Pid,
    status: c_int,
    recalled: bool,
    signals: &Signals,
    observer: &mut impl Observer,
) {
    if !libc::WIFSTOPPED(status) {
        tracees.remove(&tid);
        return;
    }
    // One that was given up on earlier has stopped at last.
    let tracee = tracees.entry(tid).or_insert(Tracee {
        met: true,
        leaving: true,
        ..Tracee::new(Thread { pid: tid, tid })
    });
    tracee.leaving |= signals.interrupted();
    // A request fails only if the thread was killed, and then its end is still to be reported.
    if tracee.handle(status, recalled, observer) == Ok(Fate::Released) {
        tracees.remove(&tid);
    }
}

#[derive(PartialEq)]
enum Fate {
    Followed,
    Released,
}

impl Tracee {
    fn new(thread: Thread) -> Self {
        Self {
            thread,
            met: false,
            leaving: false,
            stepping: None,
        }
    }

    fn is_ours(&self) -> bool {
        let status = self.thread.task().and_then(|task| task.status().ok());
        status.is_some_and(|status| status.tracerpid == getpid().as_raw())
    }

    fn handle(
        &mut self,
        status: c_int,
        recalled: bool,
        observer: &mut impl Observer,
    ) -> nix::Result<Fate> {
        let (thread, tid) = (self.thread, self.thread.tid);
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        let is_first = !std::mem::replace(&mut self.met, true);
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

        ptrace::hide_interruption(tid)?;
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
        let next = match ptrace::call_stop(tid)? {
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

    /// A step's trap resets the action for SIGTRAP if that is ignored or blocked. The first rules
    /// stepping out, as does one that is pending. The second we can lift for the time being.
    fn begin_stepping(&mut self) -> nix::Result<bool> {
        let status = self.thread.task().and_then(|task| task.status().ok());
        if status.is_none_or(|it| (it.sigign | it.sigpnd | it.shdpnd) & TRAP_BIT != 0) {
            return Ok(false);
        }
        let blocked = ptrace::blocked_signals(self.thread.tid)?;
        if blocked & TRAP_BIT != 0 {
            ptrace::block_signals(self.thread.tid, blocked & !TRAP_BIT)?;
        }
        self.stepping = Some(blocked);
        Ok(true)
    }

    fn end_stepping(&mut self) -> nix::Result<()> {
        match self.stepping.take() {
            Some(blocked) if blocked & TRAP_BIT != 0 => {
                ptrace::block_signals(self.thread.tid, blocked)
            }
            _ => Ok(()),
        }
    }

    fn resume(&self, request: libc::c_uint, signal: c_int) -> nix::Result<Fate> {
        ptrace::resume(request, self.thread.tid, signal).map(|()| Fate::Followed)
    }

    fn release(&mut self, signal: c_int, observer: &mut impl Observer) -> nix::Result<Fate> {
        self.end_stepping()?;
        observer.leaving(self.thread);
        ptrace::resume(libc::PTRACE_DETACH, self.thread.tid, signal).map(|()| Fate::Released)
    }
}
