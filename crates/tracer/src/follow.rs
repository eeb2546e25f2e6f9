//! Follows many threads for a set time.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::observer::Observer;
use crate::requests;
use crate::thread::Thread;
use crate::tracee::{Fate, RELEASE_LIMIT, Tracee};

/// How the caller sleeps while no thread is stopped.
pub trait Waiter {
    /// Returns at `deadline`, or sooner if SIGCHLD comes.
    fn wait(&mut self, deadline: Instant);

    /// Whether the threads are to be let go early.
    fn interrupted(&self) -> bool;
}

/// Follows `threads` for `duration`. A thread that is being stepped then is the observer's to end.
/// Returns the threads that the kernel refused to have traced.
///
/// It waits for any child of this process, and so reaps those that end meanwhile.
pub fn follow(
    threads: &[Thread],
    duration: Duration,
    waiter: &mut impl Waiter,
    observer: &mut impl Observer,
) -> Vec<Thread> {
    let (mut tracees, mut refused) = (BTreeMap::new(), Vec::new());
    for &thread in threads {
        match Tracee::seize(thread) {
            Ok(tracee) => drop(tracees.insert(thread.tid, tracee)),
            Err(Errno::EPERM) => refused.push(thread),
            Err(_) => {}
        }
    }

    let mut deadline = Instant::now() + duration;
    let mut recalled = false;
    while !tracees.is_empty() {
        if let Ok(Some((tid, status))) = requests::poll(None) {
            let tracee = tracees.entry(tid).or_insert(Tracee::abandoned(tid));
            tracee.leaving |= waiter.interrupted();
            if tracee.handle(status, recalled, observer) == Fate::Released {
                tracees.remove(&tid);
            }
        } else {
            waiter.wait(deadline);
        }
        let is_due = Instant::now() >= deadline;
        if !recalled && (is_due || waiter.interrupted()) {
            recalled = true;
            deadline = Instant::now() + RELEASE_LIMIT;
            let running = tracees.values_mut().filter(|it| !it.is_stepping());
            running.for_each(Tracee::recall);
        } else if is_due {
            // A thread that is being stepped would die of its trap, so it is kept while it is traced.
            tracees.retain(|_, tracee| tracee.is_stepping() && tracee.is_ours());
            deadline = Instant::now() + RELEASE_LIMIT;
        }
    }
    refused
}
