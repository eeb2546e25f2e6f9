//! Bounds the time and the memory that one client can take.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// How long a client has to send its request, and again to take each part of the answer.
pub const PATIENCE: Duration = Duration::from_secs(10);
const MAX_REQUEST: usize = 16 << 10;

/// Reads one request. It fails once the client has been too slow, sent too much, or hung up.
pub struct RequestReader<S> {
    stream: S,
    deadline: Instant,
    bytes_read: usize,
}

impl<S: Read + AsFd> RequestReader<S> {
    pub fn new(stream: S) -> Self {
        Self {
            stream,
            deadline: Instant::now() + PATIENCE,
            bytes_read: 0,
        }
    }
}

impl<S: Read + AsFd> Read for RequestReader<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let left = PollTimeout::try_from(left).map_err(io::Error::other)?;
        if poll(
            &mut [PollFd::new(self.stream.as_fd(), PollFlags::POLLIN)],
            left,
        )? == 0
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let size = self.stream.read(buffer)?;
        self.bytes_read += size;
        if size == 0 || self.bytes_read > MAX_REQUEST {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(size)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_request_that_is_too_long_or_cut_short_is_refused() {
        for (size, end, is_taken) in [
            (10, "", false),
            (MAX_REQUEST, "\n", false),
            (MAX_REQUEST - 1, "\n", true),
        ] {
            let (mut client, server) = UnixStream::pair().unwrap();
            client
                .write_all(("x".repeat(size) + end).as_bytes())
                .unwrap();
            drop(client);
            let mut reader = BufReader::new(RequestReader::new(&server));
            assert_eq!(reader.read_until(b'\n', &mut Vec::new()).is_ok(), is_taken);
        }
    }

    #[test]
    fn a_silent_client_is_given_up_at_the_deadline() {
        let (_client, server) = UnixStream::pair().unwrap();
        let mut reader = RequestReader::new(&server);
        reader.deadline = Instant::now() + Duration::from_millis(10);
        assert_eq!(
            reader.read(&mut [0]).unwrap_err().kind(),
            io::ErrorKind::TimedOut
        );
    }
}
