//! A program that does not end by itself.

use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::error::{Error, cannot};

/// Terminated when dropped.
pub struct Running(Child);

impl Running {
    pub fn start(mut command: Command) -> Result<Self, Error> {
        let child = command.stdout(Stdio::null()).spawn();
        child
            .map(Self)
            .map_err(cannot(format!("run {}", command.get_program().display())))
    }

    /// Fails if the program has ended.
    pub fn check(&mut self) -> Result<(), Error> {
        match self.0.try_wait().map_err(cannot("watch the program"))? {
            Some(status) => Err(Error::Failed(status)),
            None => Ok(()),
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once it has been reaped, its number may be another's.
        if let Ok(None) = self.0.try_wait() {
            let _ = kill(self.pid(), Signal::SIGTERM);
            let _ = self.0.wait();
        }
    }
}
