//! One boot: starts the emulator, passes the guest's output on, and judges how it ended.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, thread};

use nix::fcntl::{FallocateFlags, fallocate};

use crate::console::Log;
use crate::host::{self, Context};
use crate::launch::{self, Boot};
use crate::machine::{Emulator, Machine};
use crate::protocol::{Ending, Frame, Status};
use crate::{bochs, qemu};

const READ_LEN: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{cause}; the kernel log follows\n{}", log.trim_end())]
    Guest { cause: String, log: String },
    #[error("the emulator failed ({status}):\n{}", output.trim_end())]
    Qemu { status: ExitStatus, output: String },
    #[error("cannot pass the guest's output on: {0}")]
    Relay(#[from] io::Error),
    #[error(transparent)]
    Host(#[from] host::Error),
}

pub fn run(
    machine: &Machine,
    boot: &Boot,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Result<Status, Error> {
    let scratch = || tempfile::tempfile().cannot("create a file in", env::temp_dir());
    let (port, console, complaints) = (scratch()?, scratch()?, scratch()?);
    let mut saved_console = match &machine.console {
        Some(path) => Some(File::create(path).cannot("create", path)?),
        None => None,
    };
    let (mut command, _folder) = match machine.emulator {
        Emulator::Qemu => (qemu::guest_command(machine, boot, &console, &port), None),
        Emulator::Bochs => {
            let (command, folder) = bochs::guest_command(machine, boot, &console, &port)?;
            (command, Some(folder))
        }
    };
    let child = command
        .stderr(complaints.try_clone()?)
        .spawn()
        .cannot("run", boot.emulator)?;

    // A thread of its own keeps the timeout in force while a slow reader blocks this one.
    let cancel = AtomicBool::new(false);
    let (ending, exit) = thread::scope(|scope| {
        let watchdog = scope.spawn(|| launch::wait(child, machine.timeout, &cancel));
        let ending = relay(&port, stdout, stderr, || {
            let running = !watchdog.is_finished();
            if let Some(saved) = &mut saved_console {
                io::copy(&mut &console, saved)?;
            }
            Ok(running)
        });
        cancel.store(true, Ordering::Relaxed);
        (
            ending,
            watchdog.join().expect("the watchdog does not panic"),
        )
    });
    let (ending, exit) = (ending?, exit?);

    let log = Log::new(&contents(&console)?);
    // Bochs takes the guest's last triple fault for a failure.
    let has_booted = machine.emulator == Emulator::Bochs && !log.0.is_empty();
    if let Some(status) = exit.filter(|status| !status.success() && !has_booted) {
        let output = Log::new(&contents(&complaints)?).0;
        return Err(Error::Qemu { status, output });
    }
    let cause = match (log.first_report(), ending, exit) {
        (Some(report), ..) => format!("the guest's kernel reported \"{report}\""),
        (_, _, None) => format!(
            "the guest timed out after {} s (--timeout allows more)",
            machine.timeout.as_secs_f64()
        ),
        (_, Some(Ok(status)), _) => return Ok(status),
        (_, Some(Err(error)), _) => format!("the guest {error}"),
        (_, None, _) => "the guest stopped before the command ended".to_owned(),
    };
    Err(Error::Guest { cause, log: log.0 })
}

/// Follows `port` as it grows, for as long as `running` says, and then to its end.
fn relay(
    mut port: &File,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
    mut running: impl FnMut() -> io::Result<bool>,
) -> io::Result<Option<Ending>> {
    let mut pending = Vec::new();
    let mut ending = None;
    loop {
        // Asked before the read, so that the last read comes after QEMU's last write.
        let running = running()?;
        if port.take(READ_LEN).read_to_end(&mut pending)? == 0 {
            if !running {
                return Ok(ending);
            }
            thread::sleep(launch::POLL_INTERVAL);
            continue;
        }
        let mut rest = &pending[..];
        while let Some(frame) = Frame::take(&mut rest)? {
            match frame {
                Frame::Stdout(bytes) => stdout.write_all(bytes).and_then(|()| stdout.flush())?,
                Frame::Stderr(bytes) => stderr.write_all(bytes).and_then(|()| stderr.flush())?,
                Frame::End(end) => ending = Some(end),
            }
        }
        pending.drain(..pending.len() - rest.len());
        // Gives back the disk space of what has been read, on file systems that can.
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        let _ = fallocate(port, punch, 0, port.stream_position()? as libc::off_t);
    }
}

fn contents(mut file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
