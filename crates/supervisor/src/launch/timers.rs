//! Interval timers, such as that of `alarm`. They outlast an exec but not a fork, so they are
//! handed to the command.

use std::mem::zeroed;

const KINDS: [libc::c_int; 3] = [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF];

pub struct Timers([libc::itimerval; KINDS.len()]);

fn replace(kind: libc::c_int, new: &libc::itimerval) -> libc::itimerval {
    // SAFETY: all zeros are a valid timer, and both addresses are of timers.
    unsafe {
        let mut old: libc::itimerval = zeroed();
        libc::syscall(libc::SYS_setitimer, kind, &raw const *new, &raw mut old);
        old
    }
}

impl Timers {
    /// Stops this process's timers.
    pub fn take() -> Self {
        // SAFETY: all zeros are a timer that is stopped.
        Self(KINDS.map(|kind| replace(kind, &unsafe { zeroed() })))
    }

    /// Lets them run on in the calling process.
    pub fn resume(&self) {
        for (kind, timer) in KINDS.into_iter().zip(&self.0) {
            if (timer.it_value.tv_sec, timer.it_value.tv_usec) != (0, 0) {
                replace(kind, timer);
            }
        }
    }
}
