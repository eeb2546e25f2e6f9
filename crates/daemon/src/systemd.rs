//! Tells systemd how the daemon is, from a thread of its own, since systemd may not be reading.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use crate::isolated::Thread;

const MAX_QUEUED: usize = 64;

pub struct Systemd {
    queue: mpsc::SyncSender<NotifyState<'static>>,
    /// How often systemd wants a sign of life, and when the next is due.
    watchdog: Option<(Duration, Instant)>,
}

impl Systemd {
    pub fn new() -> io::Result<Self> {
        let (queue, states) = mpsc::sync_channel(MAX_QUEUED);
        // Without systemd there is nobody to tell.
        let tell = |state| drop(sd_notify::notify(false, &[state]));
        Thread::spawn("notify", move || states.into_iter().for_each(tell))?;
        let mut micros = 0;
        let watchdog = sd_notify::watchdog_enabled(false, &mut micros);
        Ok(Self {
            queue,
            watchdog: watchdog.then(|| (Duration::from_micros(micros / 2), Instant::now())),
        })
    }

    pub fn notify(&self, state: NotifyState<'static>) {
        let _ = self.queue.try_send(state);
    }

    /// Gives a sign of life if one is due, and returns when the next is.
    pub fn feed_watchdog(&mut self, now: Instant) -> Option<Instant> {
        let (interval, due) = self.watchdog?;
        if due <= now {
            self.notify(NotifyState::Watchdog);
            self.watchdog = Some((interval, now + interval));
        }
        self.watchdog.map(|(_, due)| due)
    }
}
