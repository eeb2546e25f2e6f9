//! `underpass off` and `on`. The module holds the switch, so it needs no daemon; a file holds it
//! too, so it outlasts the module and the boot.

use std::fs::{self, File};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use nix::unistd::geteuid;
use underpass_abi::{self as abi, Device, OFF_PATH, is_marked_off};

use crate::client;

/// How long to wait for the file that records `off`. A busy disk can take seconds to sync.
const DISK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only root can switch acceleration off or on")]
    NotRoot,
    #[error(transparent)]
    Module(abi::Error),
    #[error(
        "everything runs natively now, but perhaps not after a reboot or a reload of the module: \
         cannot write {OFF_PATH}: {0}"
    )]
    Mark(io::Error),
    #[error("acceleration stays off: cannot remove {OFF_PATH}: {0}")]
    Unmark(io::Error),
    #[error("acceleration is allowed again, but {0}")]
    Daemon(client::Error),
}

/// Switches off a module that was loaded after `underpass off`.
pub(crate) fn restore() -> Result<(), abi::Error> {
    let is_off = is_marked_off();
    let device = Device::open()?;
    if is_off { device.switch(false) } else { Ok(()) }
}

/// Gives up on a disk that does not answer.
fn on_disk(work: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    let (sender, result) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work(Path::new(OFF_PATH))))?;
    let silent = |_| Err(io::Error::other("the disk does not answer"));
    result.recv_timeout(DISK_PATIENCE).unwrap_or_else(silent)
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    path.parent()
        .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}

fn mark(path: &Path) -> io::Result<()> {
    // Creating the file would fail on a read-only disk, even if it exists.
    if path.exists() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(path)?.sync_all()?;
    sync_folder_of(path)
}

fn unmark(path: &Path) -> io::Result<()> {
    // A read-only disk refuses to remove even a file that is not there.
    if !path.exists() {
        return Ok(());
    }
    fs::remove_file(path)?;
    sync_folder_of(path)
}

fn check_root() -> Result<(), Error> {
    geteuid().is_root().then_some(()).ok_or(Error::NotRoot)
}

/// Without a module there is nothing to switch.
fn set(on: bool) -> Result<(), Error> {
    match Device::open_any_version().and_then(|device| device.switch(on)) {
        Ok(()) | Err(abi::Error::NoModule) => Ok(()),
        Err(error) => Err(Error::Module(error)),
    }
}

/// When it returns, no trace is running.
pub fn off() -> Result<(), Error> {
    check_root()?;
    // The module is switched off before the file is written, since the disk may be slow or full.
    set(false)?;
    on_disk(mark).map_err(Error::Mark)
}

/// Allows acceleration again, and has the daemon, if there is one, resume its targets.
pub fn on() -> Result<(), Error> {
    check_root()?;
    on_disk(unmark).map_err(Error::Unmark)?;
    set(true)?;
    match client::resume() {
        Ok(_) | Err(client::Error::NotRunning) => Ok(()),
        Err(error) => Err(Error::Daemon(error)),
    }
}
