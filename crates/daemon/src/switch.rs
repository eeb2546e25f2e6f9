//! `underpass off` and `on`. The module holds the switch, so it needs no daemon; a file holds it
//! too, so it outlasts the module and the boot.

use std::path::Path;
use std::{fs, io};

use nix::unistd::geteuid;
use underpass_abi::{self as abi, Device};

use crate::client;

const MARK_FOLDER: &str = "/var/lib/underpass";
const MARK: &str = "/var/lib/underpass/off";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only root can switch acceleration off or on")]
    NotRoot,
    #[error(transparent)]
    Module(abi::Error),
    #[error(
        "everything runs natively now, but perhaps not after a reboot: cannot write {MARK}: {0}"
    )]
    Mark(io::Error),
    #[error("cannot remove {MARK}: {0}")]
    Unmark(io::Error),
    #[error("acceleration is allowed again, but {0}")]
    Daemon(client::Error),
}

pub(crate) fn is_marked_off() -> bool {
    Path::new(MARK).exists()
}

/// Switches off a module that was loaded after `underpass off`.
pub(crate) fn restore(device: &Device) -> Result<(), abi::Error> {
    if is_marked_off() {
        device.switch(false)
    } else {
        Ok(())
    }
}

/// Without a module there is nothing to switch.
fn set(on: bool) -> Result<(), Error> {
    if !geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    match Device::open_any_version().and_then(|device| device.switch(on)) {
        Ok(()) | Err(abi::Error::NoModule) => Ok(()),
        Err(error) => Err(Error::Module(error)),
    }
}

/// When it returns, no trace is running.
pub fn off() -> Result<(), Error> {
    // The disk may be slow or full, so it comes second.
    set(false)?;
    let marked = fs::create_dir_all(MARK_FOLDER).and_then(|()| fs::File::create(MARK)?.sync_all());
    marked.map_err(Error::Mark)
}

/// The daemon, if there is one, takes up its targets again.
pub fn on() -> Result<(), Error> {
    match fs::remove_file(MARK) {
        Err(error) if geteuid().is_root() && error.kind() != io::ErrorKind::NotFound => {
            return Err(Error::Unmark(error));
        }
        _ => set(true)?,
    }
    match client::resume() {
        Ok(_) | Err(client::Error::NotRunning) => Ok(()),
        Err(error) => Err(Error::Daemon(error)),
    }
}
