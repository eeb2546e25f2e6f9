//! A running process and its descendants. A pid is trusted only once a pidfd pins it down.

use std::os::fd::{AsFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use procfs::process::Process;
use underpass_abi::{self as abi, Device};

use crate::Error;
use crate::family::descendants;

/// The passes over a process's descendants. The module follows the new children of those that are
/// attached, so later passes find next to none.
const MAX_PASSES: usize = 4;

pub fn start_of(pid: u32) -> Result<u64, Error> {
    let process = i32::try_from(pid)
        .ok()
        .and_then(|pid| Process::new(pid).ok());
    let found = process.and_then(|process| Some((process.stat().ok()?, process.status().ok()?)));
    match found.ok_or(Error::NoProcess(pid))? {
        (_, status) if status.tgid as u32 != pid => Err(Error::Thread(pid, status.tgid as u32)),
        (stat, _) => Ok(stat.starttime),
    }
}

pub fn open_pidfd(pid: u32) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes no address.
    let opened = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) });
    // SAFETY: the descriptor is new, and nobody else has it.
    opened.map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

fn attach(device: &Device, pid: u32, started: u64) -> Result<(), Error> {
    if pid == std::process::id() {
        return Err(Error::Itself(pid));
    }
    let pidfd = open_pidfd(pid);
    // If the pid still belongs to the wanted process now, the pidfd is of that process too.
    match start_of(pid) {
        Ok(now) if now == started => {}
        Ok(_) | Err(Error::Thread(..)) => return Err(Error::Reused(pid)),
        Err(error) => return Err(error),
    }
    let pidfd = pidfd.map_err(|errno| Error::Open(pid, errno))?;
    device.attach(pidfd.as_fd()).map_err(|error| match error {
        abi::Error::Gone => Error::NoProcess(pid),
        abi::Error::Request {
            errno: Errno::EBUSY,
            ..
        } => Error::Followed(pid),
        abi::Error::Request {
            errno: Errno::EOPNOTSUPP,
            ..
        } => Error::KernelThread(pid),
        other => other.into(),
    })
}

pub fn attach_family(device: &Device, pid: u32, started: u64) -> Result<(), Error> {
    attach(device, pid, started)?;
    let mut known = Vec::new();
    for _ in 0..MAX_PASSES {
        let found = descendants(pid);
        if found == known {
            break;
        }
        for &(pid, started) in &found {
            // A descendant that has just ended, or belongs to another target, is passed over.
            if let Err(error @ (Error::Module(_) | Error::Open(..))) = attach(device, pid, started)
            {
                return Err(error);
            }
        }
        known = found;
    }
    Ok(())
}
