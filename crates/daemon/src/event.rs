//! What other threads tell the main thread.

use std::sync::mpsc;

use crate::Target;
use crate::config::{self, Config};
use crate::protocol::{Request, Response};

pub type Events = mpsc::Sender<Event>;

pub enum Event {
    Stop,
    Reload,
    /// The file, as the reading with this number found it.
    Config(u64, Result<Config, config::Error>),
    /// A worker has started or ended.
    Worker,
    /// The rules for programs and libraries have been carried out.
    Published,
    Request {
        request: Request,
        from_root: bool,
        reply: Reply,
    },
    /// The cgroup of a unit that is to be detached, and is not attached by its name.
    UnitFound {
        unit: Target,
        cgroup: Option<String>,
        reply: Reply,
    },
}

/// The way back to a client.
pub struct Reply(mpsc::Sender<Response>);

impl Reply {
    pub fn send(self, response: Response) {
        // The client's thread may have given up.
        let _ = self.0.send(response);
    }

    pub fn finish(self, done: Result<String, impl ToString>) {
        self.send(done.map_or_else(|error| Response::Refused(error.to_string()), Response::Done));
    }
}

/// Passes a client's request to the main thread, and waits for the response.
pub fn ask(events: &Events, request: Request, from_root: bool) -> Response {
    let (reply, response) = mpsc::channel();
    let _ = events.send(Event::Request {
        request,
        from_root,
        reply: Reply(reply),
    });
    let response = response.recv();
    response.unwrap_or_else(|_| Response::Refused("the daemon is stopping".into()))
}
