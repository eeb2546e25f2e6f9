//! Runs the job's command and relays its output.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::SignalFd;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{Pid, setsid};

use super::error::{Error, cannot};
use crate::protocol::{self, Frame, Job, Status};

/// One of the command's two outputs.
struct Stream {
    pipe: PipeReader,
    frame: fn(&[u8]) -> Frame<'_>,
}

pub fn run(job: &Job, port: &mut File) -> Result<Status, Error> {
    let Some((program, arguments)) = job.command.split_first() else {
        return Ok(Status::NotFound);
    };
    let children = watch_children().map_err(cannot("watch for SIGCHLD"))?;
    let (stdout, stdout_end) = stream(|bytes| Frame::Stdout(bytes))?;
    let (stderr, stderr_end) = stream(|bytes| Frame::Stderr(bytes))?;

    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(&job.directory)
        .env_clear()
        .envs([
            ("PATH", protocol::PATH),
            ("HOME", "/root"),
            ("USER", "root"),
        ])
        .stdin(Stdio::null())
        .stdout(stdout_end)
        .stderr(stderr_end);
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| {
            setsid()?;
            Ok(SigSet::empty().thread_set_mask()?)
        });
    }
    let pid = match command.spawn() {
        Ok(child) => child.id() as libc::pid_t,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Status::NotFound),
        Err(error) => {
            let reason = error.to_string();
            return Ok(Status::NotExecutable { reason });
        }
    };
    // The command holds the pipes' writing ends, which would keep them from reaching their end.
    drop(command);
    relay(pid, &children, vec![stdout, stderr], port).map_err(cannot("relay the command's output"))
}

fn watch_children() -> nix::Result<SignalFd> {
    let mask = SigSet::from(Signal::SIGCHLD);
    mask.thread_block()?;
    SignalFd::with_flags(&mask, nix::sys::signalfd::SfdFlags::SFD_CLOEXEC)
}

fn stream(frame: fn(&[u8]) -> Frame<'_>) -> Result<(Stream, io::PipeWriter), Error> {
    let (pipe, end) = io::pipe().map_err(cannot("create a pipe"))?;
    // Lets a command that has dropped root open /dev/stdout.
    fchmod(&end, Mode::from_bits_truncate(0o666)).map_err(cannot("open up a pipe"))?;
    Ok((Stream { pipe, frame }, end))
}

/// Copies `streams` to `port` until process `pid` has ended and they are empty.
fn relay(
    pid: libc::pid_t,
    children: &SignalFd,
    mut streams: Vec<Stream>,
    port: &mut File,
) -> io::Result<Status> {
    let mut buffer = vec![0; 1 << 16];
    let mut status = None;
    loop {
        if let Some(status) = status.take_if(|_| streams.is_empty()) {
            return Ok(status);
        }
        let pipes = streams.iter().map(|stream| stream.pipe.as_fd());
        let mut fds: Vec<_> = pipes
            .chain([children.as_fd()])
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        match poll(&mut fds, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            result => result?,
        };
        let mut ready: Vec<_> = fds.iter().map(|fd| fd.any() == Some(true)).collect();

        if ready.pop() == Some(true) {
            children.read_signal()?;
            if let Some(ended) = reap(pid) {
                status = Some(ended);
                // Whatever the command left running would hold the pipes open for ever. An error
                // means that there was nothing left.
                let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
            }
        }
        for index in (0..ready.len()).rev().filter(|&index| ready[index]) {
            match streams[index].pipe.read(&mut buffer)? {
                0 => drop(streams.remove(index)),
                len => (streams[index].frame)(&buffer[..len]).write_to(port)?,
            }
        }
    }
}

/// Collects every dead child, orphans included, and returns the status of `pid` if it was one.
fn reap(pid: libc::pid_t) -> Option<Status> {
    let mut status = None;
    loop {
        let mut raw = 0;
        // SAFETY: `raw` is writable. The wrapper in nix cannot report real-time signals.
        match unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG) } {
            ..=0 => return status,
            dead if dead != pid => {}
            _ if libc::WIFEXITED(raw) => {
                status = Some(Status::Exited(libc::WEXITSTATUS(raw) as u8))
            }
            _ => {
                let signal = libc::WTERMSIG(raw) as u8;
                status = Some(Status::Killed { signal });
            }
        }
    }
}
