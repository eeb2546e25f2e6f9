//! One thread that its owner drives. This needs no signal, and waits for no other child, so it
//! suits a process that has other threads and children.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use crate::observer::{Next, Observer, Stop};
use crate::requests;
use crate::thread::Thread;
use crate::tracee::{Fate, RELEASE_LIMIT, Tracee};

const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// The thread stays at each stop until [`Self::advance`] is called. Dropping this lets it go.
pub struct Held {
    tid: Pid,
    /// `None` once the thread has ended or been let go.
    tracee: Option<Tracee>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has stopped, and runs again.
    Resumed,
    TimedOut,
    /// It has ended, or has been let go.
    Gone,
}

impl Held {
    pub fn seize(thread: Thread) -> nix::Result<Self> {
        Ok(Self {
            tid: thread.tid,
            tracee: Some(Tracee::seize(thread)?),
        })
    }

    /// Waits until `deadline` for the thread's next stop, and goes on from there as `observer` says.
    pub fn advance(&mut self, deadline: Instant, observer: &mut impl Observer) -> Progress {
        while let Some(tracee) = &mut self.tracee {
            match requests::poll(Some(self.tid)) {
                Ok(None) if Instant::now() >= deadline => return Progress::TimedOut,
                Ok(None) => sleep(POLL_INTERVAL),
                Ok(Some((_, status))) => match tracee.handle(status, false, observer) {
                    Fate::Followed => return Progress::Resumed,
                    Fate::Released => self.tracee = None,
                },
                Err(_) => self.tracee = None,
            }
        }
        Progress::Gone
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(tracee) = &mut self.tracee {
            tracee.recall();
        }
        let deadline = Instant::now() + RELEASE_LIMIT;
        while self.advance(deadline, &mut |_: Stop| Next::Leave) == Progress::Resumed {}
    }
}
