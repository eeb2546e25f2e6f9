//! The control socket. Anyone may ask for the status of their own processes; the rest is root's.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use super::connections::{Connection, Connections, back_off};
use super::limits::{PATIENCE, RequestReader};
use crate::event::Events;
use crate::protocol::{Envelope, Request, Response, SOCKET_PATH, VERSION};

/// The caller holds the daemon's lock, so any socket that exists was left by a dead daemon.
pub fn start(events: Events) -> io::Result<()> {
    let _ = fs::remove_file(SOCKET_PATH);
    let listener = UnixListener::bind(SOCKET_PATH)?;
    fs::set_permissions(SOCKET_PATH, Permissions::from_mode(0o666))?;
    let mut connections = Connections::new(events);
    let mut accept = move || -> io::Result<()> {
        let (stream, _) = listener.accept()?;
        let uid = getsockopt(&stream, PeerCredentials)?.uid();
        connections.admit(uid, uid == 0, stream, move |connection| {
            talk(connection, uid)
        });
        Ok(())
    };
    let serve = move || loop {
        accept().unwrap_or_else(|_| back_off());
    };
    thread::Builder::new()
        .spawn(serve)
        .map(drop::<thread::JoinHandle<()>>)
}

fn admissible(line: &[u8], uid: u32) -> Result<Request, String> {
    let unknown = |error| format!("the daemon does not understand the request: {error}");
    let envelope: Envelope<serde_json::Value> = serde_json::from_slice(line).map_err(unknown)?;
    if envelope.version != VERSION {
        return Err("the daemon is of another version; restart it".into());
    }
    match serde_json::from_value(envelope.request).map_err(unknown)? {
        Request::Status => Ok(Request::Status),
        request if uid == 0 => Ok(request),
        _ => Err("only root can attach or detach".into()),
    }
}

fn talk(connection: &Connection<UnixStream>, uid: u32) -> io::Result<()> {
    let mut stream = &connection.stream;
    stream.set_write_timeout(Some(PATIENCE))?;
    let mut line = Vec::new();
    BufReader::new(RequestReader::new(stream)).read_until(b'\n', &mut line)?;
    let response = match admissible(&line, uid).map(|request| connection.ask(request, uid == 0)) {
        Ok(Response::Status(status)) => Response::Status(status.seen_by(uid).into()),
        Ok(response) => response,
        Err(reason) => Response::Refused(reason),
    };
    stream.write_all((serde_json::to_string(&response)? + "\n").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::admissible;

    #[test]
    fn only_status_is_for_everyone_and_only_in_this_version() {
        let admits = |line: &str, uid| admissible(line.as_bytes(), uid).is_ok();
        assert!(admits(r#"{"version":1,"request":"status"}"#, 1000));
        assert!(admits(r#"{"version":1,"request":"resume"}"#, 0));
        assert!(!admits(r#"{"version":1,"request":"resume"}"#, 1000));
        assert!(!admits(r#"{"version":2,"request":"status"}"#, 0));
        assert!(!admits(&"[".repeat(10_000), 0));
    }
}
