//! Keeps a program busy while the ring-3 harness records its paths.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::unistd::Pid;
use underpass_harness::{Figures, Limits, Recording};
use underpass_target::family;

use super::client::{CONNECTIONS, Client};
use super::error::{Error, cannot};
use super::running::Running;
use super::server;
use crate::plan::{Server, Work};

/// The CPU time after which a program is taken to have left its start-up behind.
const WARM_UP_NS: u64 = 200_000_000;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub fn figures(work: &Work, folder: &Path) -> Result<Figures, Error> {
    let command = |words: &[_]| {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder);
        command.stdin(Stdio::null()).stderr(Stdio::null());
        command
    };
    // The program has ended by the time of the measuring, and so does not disturb it.
    let mut recording = match work {
        Work::Serve { server, .. } => under_load(server, server::start(server, folder, command)?),
        Work::Timed(words) | Work::Footprint(words) | Work::Whole { command: words, .. } => {
            record(&mut Running::start(command(words))?, || true)
        }
    }?;
    Ok(recording.measure()?)
}

fn under_load(
    server: &Server,
    (mut running, address): (Running, std::net::SocketAddr),
) -> Result<Recording, Error> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let load = scope.spawn(|| {
            let mut client = Client::new(address, server.service, server.bytes)?;
            while !done.load(Ordering::Relaxed) {
                client.load(CONNECTIONS as u64, 1)?;
            }
            std::io::Result::Ok(())
        });
        let recording = record(&mut running, || !load.is_finished());
        done.store(true, Ordering::Relaxed);
        let load = load.join().expect("a client does not panic");
        load.map_err(cannot("load the server")).and(recording)
    })
}

fn record(running: &mut Running, is_fed: impl Fn() -> bool) -> Result<Recording, Error> {
    let is_warm = |pid: &Pid| family::cpu_ns(*pid).is_some_and(|ns| ns > WARM_UP_NS);
    while is_fed() {
        running.check()?;
        if let Some(pid) = family::members(running.pid()).into_iter().find(is_warm) {
            return Ok(Recording::capture(pid, &Limits::default())?);
        }
        thread::sleep(POLL_INTERVAL);
    }
    Err(Error::NoResult)
}
