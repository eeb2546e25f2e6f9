//! Serves `/metrics`, one request for each connection.
//!
//! hyper speaks the protocol. It runs on the connection's own thread, with blocking reads and
//! writes, so it needs no asynchronous runtime and has the same limits as the control socket.

use std::future::ready;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::thread::{self, JoinHandle};

use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode, rt};
use nix::sys::socket::{Shutdown, shutdown};

use super::connections::{Connection, Connections, back_off};
use super::limits::{PATIENCE, RequestReader};
use crate::event::Events;
use crate::metrics;
use crate::protocol::{Request, Response};

/// The listener and its thread. Dropping this frees the address.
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
                // `drop` has shut the listener down.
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

/// A socket for hyper whose operations block, and so are always ready.
struct Blocking<'a> {
    reader: RequestReader<&'a TcpStream>,
    writer: &'a TcpStream,
}

impl rt::Read for Blocking<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut buffer: rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let mut part = [0; 4096];
        let room = buffer.remaining().min(part.len());
        let size = self.reader.read(&mut part[..room]);
        Poll::Ready(size.map(|size| buffer.put_slice(&part[..size])))
    }
}

impl rt::Write for Blocking<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.writer.write(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.writer.shutdown(std::net::Shutdown::Write))
    }
}

fn respond(
    connection: &Connection<TcpStream>,
    method: &Method,
    path: &str,
) -> io::Result<hyper::Response<String>> {
    let (status, body) = match (method, path) {
        (&Method::GET | &Method::HEAD, "/metrics") => {
            match connection.ask(Request::Status, false) {
                Response::Status(status) => (
                    StatusCode::OK,
                    metrics::render(&status).map_err(io::Error::other)?,
                ),
                _ => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
            }
        }
        (&Method::GET | &Method::HEAD, _) => (
            StatusCode::NOT_FOUND,
            "The metrics are at /metrics.\n".into(),
        ),
        _ => (StatusCode::METHOD_NOT_ALLOWED, String::new()),
    };
    hyper::Response::builder()
        .status(status)
        .header(
            CONTENT_TYPE,
            format!("{}; charset=utf-8", prometheus::TEXT_FORMAT),
        )
        .header(ALLOW, "GET, HEAD")
        .body(body)
        .map_err(io::Error::other)
}

fn talk(connection: &Connection<TcpStream>) -> io::Result<()> {
    let stream = &connection.stream;
    stream.set_write_timeout(Some(PATIENCE))?;
    let socket = Blocking {
        reader: RequestReader::new(stream),
        writer: stream,
    };
    let service =
        service_fn(|request| ready(respond(connection, request.method(), request.uri().path())));
    let exchange = http1::Builder::new()
        .keep_alive(false)
        // Otherwise hyper reads once more before it answers, to see whether the client has gone.
        .half_close(true)
        .title_case_headers(true)
        .serve_connection(socket, service);
    // Neither the socket nor the service is ever pending, so one poll does the whole exchange.
    match pin!(exchange).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(done) => done.map_err(io::Error::other),
        Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::event::Event;

    /// Sends a request in `parts`, and returns all that comes back.
    fn exchange(parts: &[&str]) -> String {
        let (events, queue) = mpsc::channel();
        thread::spawn(move || {
            while let Ok(Event::Request { reply, .. }) = queue.recv() {
                reply.send(Response::Status(Box::default()));
            }
        });
        let server = Server::start(([127, 0, 0, 1], 0).into(), events).unwrap();
        let mut client = TcpStream::connect(server.listener.local_addr().unwrap()).unwrap();
        // A server that waits for more than the request would answer only after its own patience.
        client.set_read_timeout(Some(PATIENCE / 2)).unwrap();
        for part in parts {
            thread::sleep(std::time::Duration::from_millis(5));
            client.write_all(part.as_bytes()).unwrap();
        }
        io::read_to_string(client).unwrap()
    }

    #[test]
    fn the_metrics_are_served_whole_and_a_head_has_no_body() {
        let body = metrics::render(&Default::default()).unwrap();
        let answer = exchange(&["GET /metrics?x HT", "TP/1.1\r\nHost: a\r\n", "\r\n"]);
        assert!(answer.starts_with("HTTP/1.1 200 OK\r\n"), "{answer}");
        assert!(answer.ends_with(&format!("\r\n\r\n{body}")), "{answer}");
        let head = exchange(&["HEAD /metrics HTTP/1.0\r\n\r\n"]);
        assert!(
            head.contains(&format!("Content-Length: {}\r\n", body.len())),
            "{head}"
        );
        assert!(head.ends_with("\r\n\r\n"), "{head}");
    }

    #[test]
    fn any_other_request_gets_its_status() {
        for (request, status) in [
            ("GET / HTTP/1.1\r\n\r\n", "404"),
            (
                "POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nab",
                "405",
            ),
            ("\x01 nonsense\r\n\r\n", "400"),
        ] {
            let answer = exchange(&[request]);
            assert_eq!(answer.split(' ').nth(1), Some(status), "{answer}");
        }
    }
}
