//! Starts a server, times it under load, and stops it.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use nix::libc;

use super::client::{self, Client};
use super::error::{Error, cannot};
use super::running::Running;
use super::{fixture, postgres};
use crate::plan::{Sample, Server, Service};

const START_LIMIT: Duration = Duration::from_secs(60);
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_CLIENT_THREADS: usize = 8;

pub struct Load {
    pub warm_up: u64,
    pub warm_up_ns: u64,
    pub requests: u64,
}

pub fn measure(
    server: &Server,
    folder: &Path,
    load: &Load,
    command: impl FnOnce(&[OsString]) -> Command,
) -> Result<Sample, Error> {
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    let threads = (cpus / 2).clamp(1, MAX_CLIENT_THREADS);
    let (_running, address) = start(server, folder, command)?;
    let exercise = || {
        let mut client = Client::new(address, server.service, server.bytes)?;
        client.load(load.warm_up, threads)?;
        let start = Instant::now();
        client.load(load.requests, threads)?;
        io::Result::Ok(Sample {
            elapsed_ns: start.elapsed().as_nanos() as u64,
            ..Sample::default()
        })
    };
    exercise().map_err(cannot("load the server"))
}

/// Stops a wake-up from preempting, in this thread and in all that it starts. Client and server
/// share one CPU, and the server would otherwise never see more than one request waiting.
pub fn take_turns() -> nix::Result<()> {
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: the call reads one `sched_param`, which outlives it.
    let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &parameters) };
    nix::errno::Errno::result(result).map(drop)
}

/// Returns once the server listens.
pub fn start(
    server: &Server,
    folder: &Path,
    command: impl FnOnce(&[OsString]) -> Command,
) -> Result<(Running, SocketAddr), Error> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .map_err(cannot("find a free port"))?;
    let words = prepare(server, folder, address).map_err(cannot("configure the server"))?;
    let container = server.container.iter().map(OsString::from);
    let mut running = Running::start(command(&Vec::from_iter(container.chain(words))))?;
    let start = Instant::now();
    while client::connect(address, server.service).is_err() {
        running.check()?;
        if start.elapsed() > START_LIMIT {
            return Err(Error::NotListening);
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok((running, address))
}

/// Writes what the server reads, and returns its command.
fn prepare(server: &Server, folder: &Path, address: SocketAddr) -> io::Result<Vec<OsString>> {
    let (host, port) = (&address.ip().to_string(), &address.port().to_string());
    let endpoint = &address.to_string();
    let arguments = match server.service {
        Service::RedisGet | Service::RedisSet => vec!["--bind", host, "--port", port, "--save", ""],
        // The user matters only to root, which must name one.
        Service::Memcached => vec!["-l", host, "-p", port, "-t", "1", "-u", "root"],
        Service::Postgres => return postgres::prepare(&server.program, folder, address),
        Service::GoHttp => {
            fixture::fill(&folder.join(client::PAGE), server.bytes as u64)?;
            vec![endpoint, client::PAGE]
        }
        Service::Haproxy => {
            fixture::fill(&folder.join(client::PAGE), server.bytes as u64)?;
            fs::write(folder.join("haproxy.cfg"), haproxy_configuration(address))?;
            vec!["-db", "-f", "haproxy.cfg"]
        }
        Service::Nginx { workers } => {
            fs::create_dir_all(folder.join("html"))?;
            fixture::fill(&folder.join("html").join(client::PAGE), server.bytes as u64)?;
            fs::write(
                folder.join("nginx.conf"),
                nginx_configuration(address, workers),
            )?;
            vec!["-p", "./", "-c", "nginx.conf", "-e", "stderr"]
        }
    };
    let mut words = vec![server.program.clone().into()];
    words.extend(arguments.into_iter().map(OsString::from));
    Ok(words)
}

fn haproxy_configuration(address: SocketAddr) -> String {
    let page = client::PAGE;
    format!(
        "global
             maxconn 200
         frontend pages
             mode http
             timeout client 1h
             bind {address}
             http-request return status 200 content-type text/plain file {page}\n"
    )
}

fn nginx_configuration(address: SocketAddr, workers: u32) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path nginx-temporary;"))
        .concat();
    format!(
        "daemon off; pid nginx.pid; worker_processes {workers}; events {{}}
         http {{
             access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000000;
             {temporary}
             server {{ listen {address} reuseport; root html; }}
         }}"
    )
}
