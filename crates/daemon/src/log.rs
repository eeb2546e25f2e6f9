//! The daemon's log: one line for each message, on standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use underpass_symbols::plain;

/// systemd sets this when it connects standard error to the journal, which reads a line's priority.
static TO_JOURNAL: LazyLock<bool> = LazyLock::new(|| std::env::var_os("JOURNAL_STREAM").is_some());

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
