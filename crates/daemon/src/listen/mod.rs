//! The threads that talk to clients.

mod connections;
pub mod control;
pub mod http;

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// For a client to send its request, and again for each part of the answer.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_REQUEST: usize = 16 << 10;

/// Reads until the bytes are `complete`, within the limits on time and size.
fn read_request(
    mut stream: impl Read + AsFd,
    complete: impl Fn(&[u8]) -> bool,
) -> io::Result<Vec<u8>> {
    let deadline = Instant::now() + PATIENCE;
    let (mut bytes, mut part) = (Vec::new(), [0; 4096]);
    while !complete(&bytes) {
        let left = deadline.saturating_duration_since(Instant::now());
        let left = PollTimeout::try_from(left).map_err(io::Error::other)?;
        let ready = poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLIN)], left)?;
        let size = if ready > 0 {
            stream.read(&mut part)?
        } else {
            0
        };
        if size == 0 || bytes.len() + size > MAX_REQUEST {
            return Err(io::ErrorKind::InvalidData.into());
        }
        bytes.extend(&part[..size]);
    }
    Ok(bytes)
}

/// After accept() has failed, as it does without descriptors, and would again at once.
fn back_off() {
    thread::sleep(Duration::from_millis(100));
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_request_that_is_too_long_or_cut_short_is_refused() {
        for size in [10, MAX_REQUEST + 1] {
            let (mut client, server) = UnixStream::pair().unwrap();
            client.write_all(&vec![b'x'; size]).unwrap();
            drop(client);
            assert!(read_request(&server, |bytes| bytes.len() > MAX_REQUEST).is_err());
        }
    }
}
