//! Asks another program, such as systemctl, a question that it may never answer.

use std::io;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};

use crate::process::open_pidfd;

const PATIENCE_MS: u16 = 20_000;

/// The program's output, which has to fit in a pipe. A failure gives the first line of its complaint.
pub fn ask(program: &str, arguments: &[&str]) -> io::Result<String> {
    let mut child = Command::new(program)
        .args(arguments)
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("{program}: {error}")))?;
    let ended = open_pidfd(child.id()).and_then(|pidfd| {
        poll(
            &mut [PollFd::new(pidfd.as_fd(), PollFlags::POLLIN)],
            PATIENCE_MS,
        )
    });
    if ended != Ok(1) {
        child.kill()?;
        child.wait()?;
        return Err(ended.map_or_else(io::Error::from, |_| io::ErrorKind::TimedOut.into()));
    }
    let output = child.wait_with_output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(
            complaint.lines().next().unwrap_or("it failed"),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
