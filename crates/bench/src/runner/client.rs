//! Loads a server over loopback, and checks every reply.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use super::postgres;
use crate::plan::Service;

/// As many as `redis-benchmark` opens. Counts of requests are multiples of it.
pub const CONNECTIONS: usize = 50;
pub const PAGE: &str = "page";
const PATIENCE: Duration = Duration::from_secs(120);

type Connection = BufReader<TcpStream>;

struct Exchange {
    request: Vec<u8>,
    service: Service,
    reply: Vec<u8>,
}

pub struct Client {
    connections: Vec<Connection>,
    exchange: Exchange,
}

impl Client {
    /// Connects, and stores the value that the requests will fetch.
    pub fn new(address: SocketAddr, service: Service, bytes: usize) -> io::Result<Self> {
        let connections = (0..CONNECTIONS).map(|_| connect(address, service));
        let mut connections = connections.collect::<io::Result<Vec<_>>>()?;
        let (store, exchange) = exchanges(service, bytes);
        if let Some(store) = store {
            store.repeat(&mut connections[..1], 1)?;
        }
        Ok(Self {
            connections,
            exchange,
        })
    }

    pub fn load(&mut self, requests: u64, threads: usize) -> io::Result<()> {
        let rounds = requests / CONNECTIONS as u64;
        let exchange = &self.exchange;
        thread::scope(|scope| {
            let shares = self.connections.chunks_mut(CONNECTIONS.div_ceil(threads));
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(move || exchange.repeat(share, rounds)))
                .collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().expect("a client does not panic"))
        })
    }
}

pub fn connect(address: SocketAddr, service: Service) -> io::Result<Connection> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    if let Service::Postgres = service {
        postgres::log_in(&mut stream)?;
    }
    Ok(BufReader::new(stream))
}

/// The exchange that prepares the server, and the one that is measured.
fn exchanges(service: Service, bytes: usize) -> (Option<Exchange>, Exchange) {
    let value = "x".repeat(bytes);
    let exchange = |request: &str, reply: &str| Exchange {
        request: request.into(),
        service,
        reply: reply.into(),
    };
    let bulk = format!("${bytes}\r\n{value}\r\n");
    let set = exchange(
        &format!("*3\r\n$3\r\nSET\r\n$3\r\nkey\r\n{bulk}"),
        "+OK\r\n",
    );
    match service {
        Service::RedisSet => (None, set),
        Service::RedisGet => (
            Some(set),
            exchange("*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n", &bulk),
        ),
        Service::Memcached => {
            let store = format!("set key 0 0 {bytes}\r\n{value}\r\n");
            let found = format!("VALUE key 0 {bytes}\r\n{value}\r\nEND\r\n");
            let store = exchange(&store, "STORED\r\n");
            (Some(store), exchange("get key\r\n", &found))
        }
        Service::Postgres => {
            let query = |text: &str, row: &str| Exchange {
                request: postgres::query(text),
                ..exchange("", row)
            };
            let table = format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (key int PRIMARY KEY, value text);
                 INSERT INTO t SELECT generate_series(1, 1000), '{value}'; ANALYZE t"
            );
            (
                Some(query(&table, "")),
                query("SELECT value FROM t WHERE key = 500", &value),
            )
        }
        Service::Nginx { .. } | Service::GoHttp | Service::Haproxy => {
            let request = format!("GET /{PAGE} HTTP/1.1\r\nHost: localhost\r\n\r\n");
            (None, exchange(&request, &value))
        }
    }
}

impl Exchange {
    /// Each round has one request in flight on every connection, as a busy server would see.
    fn repeat(&self, connections: &mut [Connection], rounds: u64) -> io::Result<()> {
        let mut reply = vec![0; self.reply.len()];
        for _ in 0..rounds {
            for connection in &mut *connections {
                connection.get_mut().write_all(&self.request)?;
            }
            for connection in &mut *connections {
                match self.service {
                    Service::Postgres => reply = postgres::read_reply(connection)?,
                    Service::Nginx { .. } | Service::GoHttp | Service::Haproxy => {
                        skip_header(connection)?;
                        connection.read_exact(&mut reply)?;
                    }
                    _ => connection.read_exact(&mut reply)?,
                }
                if reply != self.reply {
                    return Err(io::Error::other("a reply was wrong"));
                }
            }
        }
        Ok(())
    }
}

fn skip_header(connection: &mut Connection) -> io::Result<()> {
    let mut lines = connection.lines();
    let status = lines.next().transpose()?.unwrap_or_default();
    if !status.starts_with("HTTP/1.1 200") {
        return Err(io::Error::other(format!("the reply was {status:?}")));
    }
    while lines
        .next()
        .transpose()?
        .is_some_and(|line| !line.is_empty())
    {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    /// Sends 200 SETs from four threads to a server that gives `reply`, and counts what arrives.
    fn load_with_reply(reply: &'static str) -> (io::Result<()>, usize) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let answer = move |mut stream: TcpStream| {
            let mut request = exchanges(Service::RedisSet, 1).1.request;
            let mut once = || {
                stream
                    .read_exact(&mut request)
                    .and_then(|()| stream.write_all(reply.as_bytes()))
            };
            (0..).take_while(|_| once().is_ok()).count()
        };
        let server = thread::spawn(move || {
            let streams = listener.incoming().take(CONNECTIONS).map(Result::unwrap);
            let threads: Vec<_> = streams
                .map(|it| thread::spawn(move || answer(it)))
                .collect();
            threads.into_iter().map(|it| it.join().unwrap()).sum()
        });
        let result = Client::new(address, Service::RedisSet, 1)
            .unwrap()
            .load(200, 4);
        (result, server.join().unwrap())
    }

    #[test]
    fn the_threads_share_out_all_the_requests() {
        assert!(matches!(load_with_reply("+OK\r\n"), (Ok(()), 200)));
    }

    #[test]
    fn an_error_is_not_counted_as_a_reply() {
        let error = load_with_reply("-ERR no memory\r\n").0.unwrap_err();
        assert_eq!(error.to_string(), "a reply was wrong");
    }
}
