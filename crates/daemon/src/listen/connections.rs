//! Bounds the connections of a listener, so that no client can shut out another.
//!
//! A new connection takes the place of the oldest that is waiting for its client. All local users
//! have the same address, so if new connections were refused, a few idle ones could stop every scrape.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use nix::sys::socket::{Shutdown, shutdown};

use crate::event::{self, Events};
use crate::protocol::{Request, Response};

const MAX_EACH: usize = 16;
const MAX_ALL: usize = 128;

pub struct Connection<S> {
    pub stream: S,
    /// Set while the daemon works on the request. Such a connection is never closed to make room.
    is_served: AtomicBool,
    events: Events,
}

impl<S> Connection<S> {
    pub fn ask(&self, request: Request, from_root: bool) -> Response {
        self.is_served.store(true, Ordering::Relaxed);
        let response = event::ask(&self.events, request, from_root);
        self.is_served.store(false, Ordering::Relaxed);
        response
    }
}

/// `K` tells clients apart.
pub struct Connections<K, S> {
    /// The oldest comes first.
    open: Vec<(K, Weak<Connection<S>>)>,
    events: Events,
}

/// Call this after accept() has failed, as it does without descriptors, and would again at once.
pub fn back_off() {
    thread::sleep(Duration::from_millis(100));
}

fn hang_up(socket: RawFd) {
    // It fails only if the client has gone.
    let _ = shutdown(socket, Shutdown::Both);
}

impl<K: Eq + Copy, S: AsRawFd + Send + Sync + 'static> Connections<K, S> {
    pub fn new(events: Events) -> Self {
        Self {
            open: Vec::new(),
            events,
        }
    }

    fn count(&self, client: K) -> usize {
        self.open.iter().filter(|(key, _)| *key == client).count()
    }

    /// Returns false if all the connections that could give way are being served.
    fn make_room(&mut self, client: K) -> bool {
        self.open.retain(|(_, open)| open.strong_count() > 0);
        let has_its_share = self.count(client) >= MAX_EACH;
        if !has_its_share && self.open.len() < MAX_ALL {
            return true;
        }
        let candidates = self
            .open
            .iter()
            .enumerate()
            .filter_map(|(index, (key, open))| {
                let idle = open
                    .upgrade()
                    .filter(|it| !it.is_served.load(Ordering::Relaxed))?;
                (!has_its_share || *key == client).then_some((index, *key, idle))
            });
        let oldest_of_the_greediest =
            candidates.min_by_key(|(_, key, _)| std::cmp::Reverse(self.count(*key)));
        let Some((index, _, idle)) = oldest_of_the_greediest else {
            return false;
        };
        hang_up(idle.stream.as_raw_fd());
        self.open.remove(index);
        true
    }

    /// Runs `talk` in a thread, unless there is no room. No limit counts a `privileged` client.
    pub fn admit(
        &mut self,
        client: K,
        privileged: bool,
        stream: S,
        talk: impl FnOnce(&Connection<S>) -> io::Result<()> + Send + 'static,
    ) {
        if !privileged && !self.make_room(client) {
            return;
        }
        let connection = Arc::new(Connection {
            stream,
            is_served: AtomicBool::new(false),
            events: self.events.clone(),
        });
        if !privileged {
            self.open.push((client, Arc::downgrade(&connection)));
        }
        // A client that fails, or for which there is no thread, sees its connection close.
        let _ = thread::Builder::new().spawn(move || talk(&connection));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::sync::mpsc;

    use super::*;

    /// Connects each client to an echo of one byte, and returns which are then still answered.
    fn answered(clients: &[(u32, bool)]) -> Vec<bool> {
        let mut connections = Connections::new(mpsc::channel().0);
        let streams = Vec::from_iter(clients.iter().map(|&(client, privileged)| {
            let (near, far) = UnixStream::pair().unwrap();
            connections.admit(client, privileged, far, |connection| {
                (&connection.stream).read_exact(&mut [0])?;
                (&connection.stream).write_all(&[0])
            });
            near
        }));
        let echoes = |mut near: UnixStream| near.write_all(&[0]).and(near.read_exact(&mut [0]));
        streams
            .into_iter()
            .map(|near| echoes(near).is_ok())
            .collect()
    }

    #[test]
    fn a_client_loses_only_its_own_oldest_connections() {
        let clients = [&[(0, true), (2, false)][..], &[(1, false); 40]].concat();
        let expected = [&[true; 2][..], &[false; 40 - MAX_EACH], &[true; MAX_EACH]].concat();
        assert_eq!(answered(&clients), expected);
    }

    #[test]
    fn many_idle_clients_leave_room_for_one_that_was_first_and_one_that_is_last() {
        let idle = (0..160).map(|index| (10 + index / 16, false));
        let clients = Vec::from_iter([(1, false)].into_iter().chain(idle).chain([(2, false)]));
        let answered = answered(&clients);
        assert!(answered[0] && answered[161]);
        assert_eq!(answered.iter().filter(|&&it| it).count(), MAX_ALL);
    }
}
