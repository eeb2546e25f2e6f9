//! Requests to the running daemon.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::protocol::{Envelope, Request, Response, SOCKET_PATH, VERSION};
use crate::status::Status;
use crate::{Target, Tuning};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the daemon is not running, so nothing is attached; \
         start it with `systemctl start underpass`"
    )]
    NotRunning,
    #[error("the daemon did not answer in {} s; `underpass off` works without it", PATIENCE.as_secs())]
    Silent,
    #[error("the daemon's answer makes no sense; restart it if underpass was upgraded")]
    Garbled,
    #[error("cannot talk to the daemon: {0}")]
    Io(io::Error),
    #[error("{0}")]
    Refused(String),
}

fn exchange(request: Request) -> io::Result<String> {
    let mut stream = UnixStream::connect(SOCKET_PATH)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let version = VERSION;
    stream.write_all((serde_json::to_string(&Envelope { version, request })? + "\n").as_bytes())?;
    let mut line = String::new();
    match BufReader::new(stream).read_line(&mut line)? {
        0 => Err(io::Error::other("it hung up")),
        _ => Ok(line),
    }
}

fn ask(request: Request) -> Result<Response, Error> {
    let line = exchange(request).map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::NotRunning,
        ErrorKind::WouldBlock | ErrorKind::TimedOut => Error::Silent,
        _ => Error::Io(error),
    })?;
    match serde_json::from_str(&line).map_err(|_| Error::Garbled)? {
        Response::Refused(reason) => Err(Error::Refused(reason)),
        response => Ok(response),
    }
}

/// Returns the daemon's words for what it did.
fn order(request: Request) -> Result<String, Error> {
    match ask(request)? {
        Response::Done(message) => Ok(message),
        _ => Err(Error::Garbled),
    }
}

pub fn status() -> Result<Status, Error> {
    match ask(Request::Status)? {
        Response::Status(status) => Ok(*status),
        _ => Err(Error::Garbled),
    }
}

pub fn attach(target: Target, tuning: Tuning) -> Result<String, Error> {
    order(Request::Attach { target, tuning })
}

pub fn detach(target: Target) -> Result<String, Error> {
    order(Request::Detach { target })
}

pub(crate) fn resume() -> Result<String, Error> {
    order(Request::Resume)
}
