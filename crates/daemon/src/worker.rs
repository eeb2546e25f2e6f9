//! The main thread's handle on a target's thread. Nothing here waits for that thread.

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use underpass_abi::Device;
use underpass_target::Error;

use crate::event::Events;
use crate::isolated::{Thread, Wait};
use crate::session::{Assignment, Progress, Task};

/// Dropping it returns the target to native execution, whatever the thread is doing.
pub struct Worker {
    thread: Thread,
    requests: UnixStream,
    _lease: Option<OwnedFd>,
    /// Its count of waits and its CPU time, at the last check for a stall.
    checked: Option<(u64, Duration)>,
    pub uses_profiles: bool,
    pub progress: Arc<Progress>,
}

impl Worker {
    /// It follows its target only once the worker `after` has settled.
    pub fn start(
        assignment: Assignment,
        after: Option<Arc<Progress>>,
        events: &Events,
    ) -> Result<Self, Error> {
        let device = Device::open()?;
        let lease = device.lease()?;
        let (requests, far_end) = UnixStream::pair().map_err(Error::NoThread)?;
        let moved = [device.as_fd().as_raw_fd(), far_end.as_raw_fd()];
        let progress = Arc::<Progress>::default();
        let uses_profiles = assignment.uses_profiles;
        let task = Task {
            assignment,
            after,
            requests: far_end,
            progress: Arc::clone(&progress),
            events: events.clone(),
        };
        let thread = Thread::spawn_with("supervisor", &moved, move || task.run(device));
        Ok(Self {
            thread: thread.map_err(Error::NoThread)?,
            requests,
            _lease: lease,
            checked: None,
            uses_profiles,
            progress,
        })
    }

    fn has_ended(&self) -> bool {
        self.progress.end.get().is_some()
    }

    /// Asks for new counts.
    pub fn refresh(&self) -> Wait<'_> {
        if self.progress.counts.ask() {
            // At most one byte is ever unread, and it fails only if the thread has ended.
            let _ = (&self.requests).write(&[0]);
        }
        (self.thread).until(|| self.progress.counts.is_fresh() || self.has_ended())
    }

    /// Asks the thread to close its session and save its profiles. A thread that is still starting
    /// has none to save, and is not waited for.
    pub fn stop(&self) -> Wait<'_> {
        let _ = self.requests.shutdown(Shutdown::Write);
        (self.thread).until(|| self.progress.following.get().is_none() || self.has_ended())
    }

    /// Whether the thread has been blocked, outside an intended wait, ever since the last call.
    pub fn check_for_stall(&mut self) -> bool {
        let waits = self.progress.waits.load(Ordering::Relaxed);
        let earlier = self.checked.replace((waits, self.thread.cpu_time()));
        let is_stuck = |(before, time)| before == waits && !self.thread.has_progressed(time);
        waits & 1 == 0 && earlier.is_some_and(is_stuck) && !self.has_ended()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.progress.settled.set(());
    }
}
