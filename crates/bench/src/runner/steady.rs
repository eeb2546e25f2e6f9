//! Counts a server's steady state in a guest: accelerated once it has been learned, and then natively.
//!
//! Both counts come from the same processes. Two starts of a server differ by up to a percent, with
//! their hash seeds and heaps.

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use nix::unistd::Pid;
use serde::Deserialize;
use underpass_target::family;

use super::census::Census;
use super::client::{CONNECTIONS, Client};
use super::counts::Counts;
use super::error::{Error, cannot};
use super::running::Running;
use super::server::{self, Load};
use crate::plan::{Sample, Server};

/// The daemon's profiles, which a later case must not start from.
const STATE: &str = "/var/lib/underpass";
/// The native count follows this many requests, in which the calls are counted.
const SETTLING_REQUESTS: u64 = 10 * CONNECTIONS as u64;
/// Each count is the mean of rounds that together last one part in this many of the longest warm-up.
const WARM_UP_IN_COUNTS: u64 = 5;
const ATTEMPTS: u32 = 200;

#[derive(Deserialize)]
struct Status {
    targets: [Target; 1],
}

#[derive(Deserialize)]
struct Target {
    totals: Counts,
}

/// A daemon of its own, which leaves nothing behind.
struct Daemon<'a> {
    underpass: &'a Path,
    running: Option<Running>,
}

impl<'a> Daemon<'a> {
    fn start(underpass: &'a Path) -> Result<Self, Error> {
        let create = || fs::create_dir_all("/var/lib").and_then(|()| fs::create_dir(STATE));
        create().map_err(cannot(format!("create {STATE}")))?;
        let mut daemon = Self {
            underpass,
            running: None,
        };
        let mut command = Command::new(underpass);
        command.arg("daemon").stderr(Stdio::null());
        daemon.running = Some(Running::start(command)?);
        for _ in 0..ATTEMPTS {
            if daemon.ask(&["status"]).is_ok() {
                break;
            }
            thread::sleep(server::POLL_INTERVAL);
        }
        Ok(daemon)
    }

    fn ask(&self, words: &[&str]) -> io::Result<Vec<u8>> {
        let output = Command::new(self.underpass).args(words).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(io::Error::other(complaint.trim().to_owned())),
        }
    }

    fn counts(&self) -> io::Result<Counts> {
        let Status { targets: [target] } =
            serde_json::from_slice(&self.ask(&["status", "--json"])?)?;
        Ok(target.totals)
    }

    fn cpu_ns(&self) -> u64 {
        self.running.as_ref().map_or(0, |it| cpu_ns(it.pid()))
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        self.running = None;
        let _ = fs::remove_dir_all(STATE);
    }
}

fn cpu_ns(root: Pid) -> u64 {
    (family::members(root).into_iter())
        .filter_map(family::cpu_ns)
        .sum()
}

/// What the daemon goes on costing in each round. A path that it learns in one of them is learning,
/// and is shown as that. So this is the median, and of two rounds the lower.
fn usual_cost(mut rounds_ns: Vec<u64>) -> u64 {
    rounds_ns.sort_unstable();
    rounds_ns[(rounds_ns.len() - 1) / 2]
}

/// `options` are those of `underpass attach`, and `command` starts the server natively.
pub fn count(
    underpass: &Path,
    options: &[String],
    server: &Server,
    folder: &Path,
    load: &Load,
    command: impl FnOnce(&[std::ffi::OsString]) -> Command,
) -> Result<Sample, Error> {
    server::take_turns().map_err(cannot("set the scheduling policy"))?;
    let daemon = Daemon::start(underpass)?;
    let (running, address) = server::start(server, folder, command)?;
    let (root, pid) = (running.pid(), running.pid().to_string());
    let exercise = || {
        let mut client = Client::new(address, server.service, server.bytes)?;
        let options = options.iter().map(String::as_str);
        daemon.ask(&Vec::from_iter(
            ["attach", "--pid", &pid].into_iter().chain(options),
        ))?;
        let attached_ns = cpu_ns(root);
        client.load(load.warm_up, 1)?;
        let mut warm_up_until = |ns| {
            while cpu_ns(root) - attached_ns < ns {
                client.load(load.requests, 1)?;
            }
            io::Result::Ok(())
        };
        warm_up_until(load.warm_up_ns / 2)?;
        if daemon.counts()?.net_saved_ns <= 0.0 {
            warm_up_until(load.warm_up_ns)?;
        }

        let before = daemon.counts()?;
        let (start_ns, mut accelerated_ns, mut daemon_ns) = (cpu_ns(root), 0, Vec::new());
        while daemon_ns.is_empty() || accelerated_ns < load.warm_up_ns / WARM_UP_IN_COUNTS {
            let earlier_ns = daemon.cpu_ns();
            client.load(load.requests, 1)?;
            daemon_ns.push(daemon.cpu_ns() - earlier_ns);
            accelerated_ns = cpu_ns(root) - start_ns;
        }
        let (rounds, usual_ns) = (daemon_ns.len() as u64, usual_cost(daemon_ns));
        let after = daemon.counts()?;
        daemon.ask(&["detach", "--pid", &pid])?;

        let census = Census::of(&family::members(root))?;
        client.load(SETTLING_REQUESTS, 1)?;
        let calls = census.calls()? * load.requests / SETTLING_REQUESTS;
        let start_ns = cpu_ns(root);
        for _ in 0..rounds {
            client.load(load.requests, 1)?;
        }
        let bypassed = (after.bypassed - before.bypassed) / rounds;
        io::Result::Ok(Sample {
            cpu_ns: accelerated_ns / rounds + usual_ns,
            native_cpu_ns: Some((cpu_ns(root) - start_ns) / rounds),
            calls: calls.max(bypassed),
            bypassed,
            supervisor_ns: after.supervisor_ns as u64,
            net_saved_ns: (after.net_saved_ns - before.net_saved_ns) as i64 / rounds as i64,
            ..Sample::default()
        })
    };
    exercise().map_err(cannot("load the server"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_usual_if_most_rounds_have_it() {
        assert_eq!(usual_cost(vec![900]), 900);
        assert_eq!(usual_cost(vec![900, 7]), 7);
        assert_eq!(usual_cost(vec![8, 900, 7]), 8);
        assert_eq!(usual_cost(vec![900, 7, 800]), 800);
    }
}
