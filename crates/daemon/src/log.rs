//! The daemon's log: one line for each message, on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use nix::sys::stat::fstat;
use underpass_symbols::plain;

/// The journal reads a line's priority.
static TO_JOURNAL: LazyLock<bool> = LazyLock::new(|| {
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| is_stream(&stream, io::stderr()))
});

/// A service's children inherit the variable, also where their output goes elsewhere.
fn is_stream(stream: &str, file: impl AsFd) -> bool {
    fstat(file).is_ok_and(|file| stream == format!("{}:{}", file.st_dev, file.st_ino))
}

fn write(priority: i32, message: impl Display) {
    let message = plain(&message.to_string());
    let line = match priority {
        _ if *TO_JOURNAL => format!("<{priority}>{message}\n"),
        libc::LOG_INFO => format!("underpass: {message}\n"),
        _ => format!("underpass: warning: {message}\n"),
    };
    // A log that cannot be written must not stop the service.
    let _ = io::stderr().write_all(line.as_bytes());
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
