//! The threads that talk to clients, and their way to the supervising thread.

pub mod control;
pub mod http;

use std::collections::HashMap;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::protocol::{Request, Response};

/// For a client to send its request, and again for each part of the answer.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_REQUEST: usize = 16 << 10;
const MAX_CONNECTIONS_EACH: usize = 16;
const MAX_CONNECTIONS: usize = 128;

pub struct Letter {
    pub request: Request,
    pub from_root: bool,
    pub reply: mpsc::Sender<Response>,
}

/// The supervising thread's end.
pub struct Inbox {
    letters: mpsc::Receiver<Letter>,
    pub courier: Courier,
}

#[derive(Clone)]
pub struct Courier {
    letters: mpsc::Sender<Letter>,
    bell: Arc<EventFd>,
}

impl Inbox {
    pub fn new() -> io::Result<Self> {
        let (sender, letters) = mpsc::channel();
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        let courier = Courier {
            letters: sender,
            bell: Arc::new(bell),
        };
        Ok(Self { letters, courier })
    }

    pub fn take(&self) -> Vec<Letter> {
        // It fails only if the bell has not rung.
        let _ = self.courier.bell.read();
        self.letters.try_iter().collect()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.courier.bell.as_fd()
    }
}

impl Courier {
    fn ask(&self, request: Request, from_root: bool) -> Response {
        let (reply, answer) = mpsc::channel();
        let letter = Letter {
            request,
            from_root,
            reply,
        };
        let sent = self.letters.send(letter).is_ok() && self.bell.write(1).is_ok();
        let answer = sent.then(|| answer.recv().ok()).flatten();
        answer.unwrap_or_else(|| Response::Refused("the daemon is stopping".into()))
    }
}

/// Counts each client's connections, so that none can crowd out the others.
struct Crowd<K>(Arc<Mutex<HashMap<K, usize>>>);

/// Gives its place back when it is dropped.
struct Place<K: std::hash::Hash + Eq>(Crowd<K>, K);

impl<K: std::hash::Hash + Eq + Copy + Send + 'static> Crowd<K> {
    fn new() -> Self {
        Self(Arc::default())
    }

    /// Runs `talk` in a thread, or drops it if there is no room. A `privileged` client has room.
    fn admit(
        &self,
        client: K,
        privileged: bool,
        talk: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let full = counts.values().sum::<usize>() >= MAX_CONNECTIONS
            || counts.get(&client) >= Some(&MAX_CONNECTIONS_EACH);
        if full && !privileged {
            return;
        }
        *counts.entry(client).or_default() += 1;
        drop(counts);
        let place = Place(Self(Arc::clone(&self.0)), client);
        // A client that fails, or for which there is no thread, sees its connection close.
        let _ = thread::Builder::new().spawn(move || (talk(), drop(place)));
    }
}

impl<K: std::hash::Hash + Eq> Drop for Place<K> {
    fn drop(&mut self) {
        let mut counts = self.0.0.lock().unwrap_or_else(PoisonError::into_inner);
        counts.retain(|client, count| {
            *count -= usize::from(*client == self.1);
            *count > 0
        });
    }
}

/// Reads until the bytes are `complete`, within the limits on time and size.
fn read_request(
    stream: &mut (impl Read + AsFd),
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
    fn one_client_cannot_crowd_out_another() {
        let crowd = Crowd::new();
        let (started, starts) = mpsc::channel();
        let gate = Arc::new(Mutex::new(()));
        let closed = gate.lock().unwrap();
        let clients = [1; 100].map(|client| (client, false));
        for (client, privileged) in clients.into_iter().chain([(2, false), (1, true)]) {
            let (started, gate) = (started.clone(), Arc::clone(&gate));
            crowd.admit(client, privileged, move || {
                drop(gate.lock());
                started.send(client).map_err(io::Error::other)
            });
        }
        drop((closed, started));
        let served = Vec::from_iter(starts);
        assert_eq!(served.len(), MAX_CONNECTIONS_EACH + 2);
        assert!(served.contains(&2));
    }

    #[test]
    fn a_request_that_is_too_long_or_cut_short_is_refused() {
        for size in [10, MAX_REQUEST + 1] {
            let (mut client, mut server) = UnixStream::pair().unwrap();
            client.write_all(&vec![b'x'; size]).unwrap();
            drop(client);
            assert!(read_request(&mut server, |bytes| bytes.len() > MAX_REQUEST).is_err());
        }
    }
}
