//! The daemon's log: one line for each message, on standard error.
//!
//! A thread of its own writes them, since a pipe that nobody reads or a stopped terminal blocks.

use std::fmt::Display;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::stat::fstat;
use underpass_symbols::plain;

use crate::isolated::Thread;

/// The most lines that wait to be written. Further ones are dropped, and counted.
const MAX_QUEUED: usize = 1024;
const FLUSH_TIME: Duration = Duration::from_millis(500);

static QUEUE: OnceLock<mpsc::SyncSender<String>> = OnceLock::new();
static UNWRITTEN: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicUsize = AtomicUsize::new(0);

/// Whether the log goes to the journal, which takes a priority at the start of each line.
static TO_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| is_stream(&stream, io::stderr()))
});

/// Whether `file` is the stream that `JOURNAL_STREAM` names. A service's children inherit that
/// variable even if their output goes elsewhere.
fn is_stream(stream: &str, file: impl AsFd) -> bool {
    fstat(file).is_ok_and(|file| stream == format!("{}:{}", file.st_dev, file.st_ino))
}

fn line(priority: i32, message: impl Display) -> String {
    let message = plain(&message.to_string());
    match priority {
        _ if *TO_JOURNAL => format!("<{priority}>{message}\n"),
        libc::LOG_INFO => format!("underpass: {message}\n"),
        _ => format!("underpass: warning: {message}\n"),
    }
}

/// Holds no lock while it blocks, as `io::Stderr` would.
fn put(line: &str) {
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match nix::unistd::write(io::stderr(), rest) {
            Ok(size @ 1..) => rest = &rest[size..],
            Err(Errno::EINTR) => {}
            // A log that cannot be written must not stop the service.
            _ => return,
        }
    }
}

/// Until this is called, each message is written by the thread that gives it.
pub fn start_thread() -> io::Result<()> {
    let (queue, lines) = mpsc::sync_channel::<String>(MAX_QUEUED);
    Thread::spawn("log", move || {
        for text in lines {
            put(&text);
            if let count @ 1.. = DROPPED.swap(0, Ordering::Relaxed) {
                let message = format!("{count} lines were dropped while the log was blocked");
                put(&line(libc::LOG_WARNING, message));
            }
            UNWRITTEN.fetch_sub(1, Ordering::Relaxed);
        }
    })?;
    let _ = QUEUE.set(queue);
    Ok(())
}

/// Gives the queued lines a moment to be written.
pub fn flush() {
    let start = Instant::now();
    while UNWRITTEN.load(Ordering::Relaxed) > 0 && start.elapsed() < FLUSH_TIME {
        thread::sleep(Duration::from_millis(1));
    }
}

fn write(priority: i32, message: impl Display) {
    let text = line(priority, message);
    let Some(queue) = QUEUE.get() else {
        return put(&text);
    };
    UNWRITTEN.fetch_add(1, Ordering::Relaxed);
    if queue.try_send(text).is_err() {
        UNWRITTEN.fetch_sub(1, Ordering::Relaxed);
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn info(message: impl Display) {
    write(libc::LOG_INFO, message);
}

pub fn warn(message: impl Display) {
    write(libc::LOG_WARNING, message);
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::is_stream;

    #[test]
    fn only_the_named_stream_is_the_journal() {
        let [journal, other] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let metadata = journal.metadata().unwrap();
        let stream = format!("{}:{}", metadata.dev(), metadata.ino());
        assert!(is_stream(&stream, &journal));
        assert!(!is_stream(&stream, &other));
    }
}
