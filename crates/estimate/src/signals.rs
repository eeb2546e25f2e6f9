//! Holds back the signals that would end us. A thread that is being single-stepped dies if its
//! tracer does, so we must let go of it first.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use underpass_tracer::Waiter;

const ENDING: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

pub struct Signals {
    fd: SignalFd,
    previous: SigSet,
    interrupted: bool,
}

impl Signals {
    pub fn hold() -> nix::Result<Self> {
        // SAFETY: no handler is installed. While SIGCHLD is ignored, a tracee's stops send none.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let watched = SigSet::from_iter(ENDING) | Signal::SIGCHLD;
        Ok(Self {
            fd: SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            // Suspending us would leave the tracees stopped as well.
            previous: (watched | Signal::SIGTSTP).thread_swap_mask(SigmaskHow::SIG_BLOCK)?,
            interrupted: false,
        })
    }

    /// Returns after `time`, or sooner if the watch is interrupted.
    pub fn sleep(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while Instant::now() < end && !self.interrupted {
            self.wait(end);
        }
    }
}

impl Waiter for Signals {
    fn interrupted(&self) -> bool {
        self.interrupted
    }

    fn wait(&mut self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        // A failure is an early return, which every caller allows for.
        let _ = ppoll(
            &mut [PollFd::new(self.fd.as_fd(), PollFlags::POLLIN)],
            Some(left.into()),
            None,
        );
        while let Ok(Some(info)) = self.fd.read_signal() {
            self.interrupted |= info.ssi_signo != Signal::SIGCHLD as u32;
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = self.previous.thread_set_mask();
    }
}
