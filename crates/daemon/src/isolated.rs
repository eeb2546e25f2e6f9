//! Threads for work that may block for ever, and bounded waits for them.
//!
//! Each has a table of descriptors to itself. A thread that the kernel cannot interrupt keeps its
//! table open even after SIGKILL, and so must not share the daemon's lock, listeners or leases.

use std::cell::Cell;
use std::io;
use std::os::fd::RawFd;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::time::ClockId;

/// A thread that has used less CPU time than this during a slice of a wait is blocked.
const PROGRESS: Duration = Duration::from_millis(2);
const SLICE: Duration = Duration::from_millis(500);
const MAX_SLICES: usize = 6;

pub struct Thread {
    clock: ClockId,
    /// Its CPU time when a wait last gave up on it.
    blocked_at: Cell<Option<Duration>>,
}

fn close_range(first: u32, last: u32) {
    // SAFETY: the callers name only descriptors that nothing owns in this thread's table.
    unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
}

/// Returns the calling thread's CPU clock.
fn isolate(kept: &[RawFd]) -> nix::Result<ClockId> {
    let mut clock = 0;
    // SAFETY: the thread is alive, and `clock` is valid for the result.
    match unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) } {
        0 => unshare(CloneFlags::CLONE_FILES)?,
        errno => return Err(Errno::from_raw(errno)),
    }
    let mut kept = Vec::from_iter(kept.iter().map(|&fd| fd as u32));
    kept.sort_unstable();
    let mut first = libc::STDERR_FILENO as u32 + 1;
    for fd in kept.into_iter().chain([u32::MAX]) {
        if fd > first {
            close_range(first, fd - 1);
        }
        first = fd.saturating_add(1);
    }
    Ok(ClockId::from_raw(clock))
}

impl Thread {
    /// `work` must hold no descriptor, and may pass none that it opens to another thread.
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        Self::spawn_with(name, &[], work)
    }

    /// Like [`Self::spawn`], for `work` that owns exactly the descriptors `moved`.
    pub fn spawn_with(
        name: &str,
        moved: &[RawFd],
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, isolated) = mpsc::channel();
        let kept = moved.to_vec();
        thread::Builder::new().name(name.into()).spawn(move || {
            let clock = isolate(&kept);
            if sender.send(clock).is_ok() && clock.is_ok() {
                work();
            }
        })?;
        let clock = isolated.recv().map_err(io::Error::other)??;
        for &fd in moved {
            close_range(fd as u32, fd as u32);
        }
        Ok(Self {
            clock,
            blocked_at: Cell::new(None),
        })
    }

    /// The thread's CPU time, or zero once it has ended.
    pub fn cpu_time(&self) -> Duration {
        self.clock.now().map(Duration::from).unwrap_or_default()
    }

    /// Whether it has worked since its CPU time was `earlier`.
    pub fn has_progressed(&self, earlier: Duration) -> bool {
        self.cpu_time() >= earlier + PROGRESS
    }

    pub fn until<'a>(&'a self, is_done: impl Fn() -> bool + 'a) -> Wait<'a> {
        Wait {
            thread: self,
            is_done: Box::new(is_done),
        }
    }
}

/// A condition that a thread is expected to bring about, for [`wait_for`].
pub struct Wait<'a> {
    thread: &'a Thread,
    is_done: Box<dyn Fn() -> bool + 'a>,
}

/// Waits for all at once: at most 1 s for a thread that is blocked, not at all for one that has
/// stayed blocked since an earlier wait, and at most 3 s for one that is working.
pub fn wait_for<'a>(waits: impl IntoIterator<Item = Wait<'a>>) {
    let mut waits = Vec::from_iter(waits.into_iter().map(|wait| (wait.thread.cpu_time(), wait)));
    waits.retain(|(time, wait)| wait.thread.blocked_at.get() != Some(*time));
    for _ in 0..MAX_SLICES {
        let start = Instant::now();
        while start.elapsed() < SLICE {
            waits.retain(|(_, wait)| !(wait.is_done)());
            if waits.is_empty() {
                return;
            }
            thread::sleep(Duration::from_millis(1) + start.elapsed() / 16);
        }
        waits.retain_mut(|(time, Wait { thread, is_done })| {
            let is_working = thread.has_progressed(*time);
            *time = thread.cpu_time();
            (thread.blocked_at).set((!is_working && !is_done()).then_some(*time));
            is_working
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_blocked_thread_holds_only_what_it_was_given_and_is_waited_for_once() {
        let (mut unrelated_reader, unrelated) = io::pipe().unwrap();
        let (mut given_reader, given) = io::pipe().unwrap();
        let (release, released) = mpsc::channel::<()>();
        let thread = Thread::spawn_with("test", &[given.as_raw_fd()], move || {
            let _ = released.recv();
            io::Write::write_all(&mut &given, b"mine").unwrap();
        })
        .unwrap();
        drop(unrelated);
        assert_eq!(unrelated_reader.read(&mut [0]).unwrap(), 0);

        // The first wait may find it still on its way to sleep.
        let looks = Cell::new(0);
        let look = || looks.replace(looks.get() + 1) < 0;
        (0..2).for_each(|_| wait_for([thread.until(look)]));
        assert!(looks.replace(0) > 0);
        wait_for([thread.until(look)]);
        assert_eq!(looks.get(), 0);

        drop(release);
        assert_eq!(io::read_to_string(&mut given_reader).unwrap(), "mine");
    }
}
