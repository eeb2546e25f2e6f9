//! The guest's first process.
//!
//! It relays the command's output itself. So the guest has no helper process for the command to
//! find or kill, and the command writes to ordinary pipes.

mod command;
mod error;
mod system;

use std::convert::Infallible;
use std::{fs, process};

use nix::sys::reboot::{RebootMode, reboot};

pub use self::error::Error;
use self::error::cannot;
pub use crate::protocol::SUBCOMMAND;
use crate::protocol::{self, Frame, Job};

/// Sets the guest up, runs its job, reports to the host and stops the machine.
pub fn init() -> Result<Infallible, Error> {
    // A container's first process is also number 1, but has no job.
    let job = fs::read(protocol::JOB_FILE)
        .ok()
        .filter(|_| process::id() == 1);
    let job: Job =
        serde_json::from_slice(&job.ok_or(Error::NotAGuest)?).map_err(cannot("read the job"))?;

    system::mount_all()?;
    for driver in &job.channel_drivers {
        system::load_module(driver)?;
    }
    let mut port = match job.is_serial {
        true => system::open_serial_port()?,
        false => system::open_port()?,
    };
    let ending = system::configure(&job).and_then(|()| command::run(&job, &mut port));
    Frame::End(ending.map_err(|error| error.to_string()))
        .write_to(&mut port)
        .map_err(cannot("report to the host"))?;
    // Closing a serial port waits until all has been sent.
    drop(port);
    // QEMU runs with -no-reboot, and a reset needs less of the kernel than a power-off does.
    reboot(RebootMode::RB_AUTOBOOT).map_err(cannot("stop the machine"))
}
