//! The running command: it gets our signals, and we stop and end as it does.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getsid};

use super::error::Error;
use super::inherited::set_ignored;

/// A command that has not stopped by then ignored the request, and a later stop is not ours.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

pub struct Child {
    pid: libc::pid_t,
    signals: SignalFd,
    stopped: bool,
    /// When job control asked us to stop, which we do once the command has.
    stop_requested: Option<Instant>,
}

/// From here on, this process takes every signal as data.
pub(super) fn catch_signals() -> nix::Result<SignalFd> {
    // With SIGCHLD ignored, the child's status would be thrown away.
    set_ignored(Signal::SIGCHLD, false)?;
    SigSet::all().thread_block()?;
    SignalFd::with_flags(
        &SigSet::all(),
        SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
    )
}

impl Child {
    pub(super) fn new(pid: Pid, signals: SignalFd) -> Self {
        Self {
            pid: pid.as_raw(),
            signals,
            stopped: false,
            stop_requested: None,
        }
    }

    /// Waits for a signal or for `other` to become readable. Returns the status once there is one.
    pub fn wait_or(&mut self, other: Option<BorrowedFd<'_>>) -> Result<Option<ExitStatus>, Error> {
        let sources = [self.signals.as_fd()].into_iter().chain(other);
        let mut sources = Vec::from_iter(sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        match poll(&mut sources, PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(Error::System("wait for the command", errno)),
        }
        if sources[0].any() != Some(true) {
            return Ok(None);
        }
        while let Ok(Some(signal)) = self.signals.read_signal() {
            self.forward(&signal);
        }
        self.reap()
    }

    fn forward(&mut self, info: &siginfo) {
        let signal = info.ssi_signo as i32;
        match signal {
            libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => {
                self.stop_requested = Some(Instant::now())
            }
            libc::SIGCONT => self.stop_requested = None,
            _ => {}
        }
        // The command's own signals are not sent back to it.
        let from_process =
            info.ssi_code <= 0 && ![self.pid as u32, process::id()].contains(&info.ssi_pid);
        // A terminal signals our whole group, except that only a session's leader gets its hangup.
        let from_terminal = info.ssi_code == libc::SI_KERNEL;
        let missed = getpgid(Some(Pid::from_raw(self.pid))) != Ok(getpgrp())
            || (signal == libc::SIGHUP && getsid(None) == Ok(getpid()));
        if from_process || (from_terminal && missed) {
            // SAFETY: the child has not been reaped, so the number is still its own.
            unsafe { libc::kill(self.pid, signal) };
        }
    }

    fn reap(&mut self) -> Result<Option<ExitStatus>, Error> {
        loop {
            let mut raw = 0;
            let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED;
            // SAFETY: `raw` is valid for the status. nix cannot express real-time signals.
            let reaped = unsafe { libc::waitpid(self.pid, &raw mut raw, options) };
            let status = ExitStatus::from_raw(raw);
            match Errno::result(reaped)
                .map_err(|errno| Error::System("wait for the command", errno))?
            {
                0 => break,
                _ if status.stopped_signal().is_some() => self.stopped = true,
                _ if status.continued() => self.stopped = false,
                _ => return Ok(Some(status)),
            }
        }
        let requested = self.stop_requested.take_if(|_| self.stopped);
        if requested.is_some_and(|when| when.elapsed() < STOP_PATIENCE) {
            let _ = nix::sys::signal::raise(Signal::SIGSTOP);
        }
        Ok(None)
    }
}

/// Dies of the signal that ended the command, if one did. Otherwise returns its exit code.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or_default() as u8;
    };
    // SAFETY: these calls only change this process's signal and core settings, just before it ends.
    unsafe {
        // Our core would replace the command's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        let mut only = std::mem::zeroed();
        libc::sigaddset(&raw mut only, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &raw const only, std::ptr::null_mut());
        libc::raise(signal);
    }
    128 + signal as u8
}
