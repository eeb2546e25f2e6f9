//! Serves `/metrics`, one request for each connection.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread::{self, JoinHandle};

use nix::sys::socket::{Shutdown, shutdown};

use super::connections::{Connection, Connections};
use super::{PATIENCE, back_off, read_request};
use crate::event::Events;
use crate::metrics;
use crate::protocol::{Request, Response};

/// Dropping it frees the address.
pub struct Server {
    pub address: SocketAddr,
    listener: TcpListener,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(address: SocketAddr, events: Events) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let (incoming, mut connections) = (listener.try_clone()?, Connections::new(events));
        let serve = move || loop {
            match incoming.accept() {
                Ok((stream, peer)) => connections.admit(peer.ip(), false, stream, talk),
                // It has been shut down.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => break,
                Err(_) => back_off(),
            }
        };
        Ok(Self {
            address,
            listener,
            thread: Some(thread::Builder::new().spawn(serve)?),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if shutdown(self.listener.as_raw_fd(), Shutdown::Both).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

/// The method and the path, or None while more is to come.
fn parse(bytes: &[u8]) -> Result<Option<(&str, &str)>, httparse::Error> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    let complete = request.parse(bytes)?.is_complete();
    let path = request.path.and_then(|path| path.split('?').next());
    Ok(request.method.zip(path).filter(|_| complete))
}

fn talk(connection: &Connection<TcpStream>) -> io::Result<()> {
    let mut stream = &connection.stream;
    stream.set_write_timeout(Some(PATIENCE))?;
    let bytes = read_request(stream, |bytes| parse(bytes) != Ok(None))?;
    let request = parse(&bytes).ok().flatten();
    let (status, body) = match request {
        Some(("GET" | "HEAD", "/metrics")) => match connection.ask(Request::Status, false) {
            Response::Status(status) => (
                "200 OK",
                metrics::render(&status).map_err(io::Error::other)?,
            ),
            _ => ("503 Service Unavailable", String::new()),
        },
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
        Some(_) => ("405 Method Not Allowed", String::new()),
        None => ("400 Bad Request", String::new()),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}; charset=utf-8\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        prometheus::TEXT_FORMAT,
        body.len()
    );
    if !matches!(request, Some(("HEAD", _))) {
        response += &body;
    }
    stream.write_all(response.as_bytes())
}
