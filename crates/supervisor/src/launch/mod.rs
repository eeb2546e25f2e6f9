//! Starts the command as a shell would, and stands in for it until it ends.

mod child;
mod error;
mod exec;
mod identity;
mod inherited;
mod timers;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};
use object::FileKind;
use underpass_abi::Device;

pub use child::{Child, end_like};
pub use error::Error;
use exec::{Exec, Failure, Step};
use identity::Identity;
pub use inherited::{Inherited, check_output_is_open};

/// What execvp searches when PATH is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

#[derive(Clone, Debug)]
pub struct Command {
    program: OsString,
    arguments: Vec<OsString>,
    identity: Option<Identity>,
}

pub fn is_32_bit(program: &Path) -> bool {
    let mut header = [0; 16];
    let read = File::open(program).and_then(|mut file| file.read_exact(&mut header));
    read.is_ok() && matches!(FileKind::parse(&header[..]), Ok(FileKind::Elf32))
}

/// Lets this process run as soon as it is asked something, even on the program's own CPU. Otherwise
/// a busy program makes thousands of native calls for each answer. The rate limit bounds what we
/// take. Other threads and children do not get the setting. Call it after the command has started,
/// which must have the priority that we were given.
pub fn answer_promptly() {
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
        sched_nice: -20,
        sched_priority: 0,
        // From Linux 6.12 on, a task that asks for a short slice preempts one with a longer.
        sched_runtime: 100_000,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the attributes have the size that they state. A refusal only makes answers later.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}

fn check_executable(path: &Path) -> io::Result<()> {
    access(path, AccessFlags::X_OK)?;
    match path.metadata()? {
        metadata if metadata.is_file() => Ok(()),
        metadata if metadata.is_dir() => Err(Errno::EISDIR.into()),
        _ => Err(Errno::EACCES.into()),
    }
}

impl Command {
    /// Fails if there is no such `user`, or if we cannot become them.
    pub fn new(
        program: OsString,
        arguments: Vec<OsString>,
        user: Option<&str>,
    ) -> Result<Self, Error> {
        Ok(Self {
            program,
            arguments,
            identity: user.map(Identity::find).transpose()?,
        })
    }

    fn failure(&self, error: io::Error) -> Error {
        match error.raw_os_error() {
            Some(libc::ENOENT | libc::ENOTDIR) => Error::NotFound(self.program.clone()),
            _ => Error::NotExecutable(self.program.clone(), error),
        }
    }

    /// The file that would run. Fails as running it would, but before anything else is said or done.
    pub fn resolve(&self) -> Result<PathBuf, Error> {
        let name = self.program.as_os_str();
        let search = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
        let folders = if name.as_bytes().contains(&b'/') || name.is_empty() {
            OsStr::new("")
        } else {
            &search
        };
        let mut failure = Error::NotFound(self.program.clone());
        for path in env::split_paths(folders).map(|folder| folder.join(name)) {
            match check_executable(&path).map_err(|error| self.failure(error)) {
                Ok(()) => return Ok(path),
                Err(Error::NotFound(_)) => {}
                Err(other) => failure = other,
            }
        }
        Err(failure)
    }

    fn explain(&self, failure: Failure) -> Error {
        match failure {
            (Step::Fork, errno) => Error::System("start a process", errno),
            (Step::Enrol, Errno::EBUSY) => Error::Enrolled,
            (Step::Enrol, errno) => Error::NotEnrolled(errno),
            (Step::ChangeUser, errno) => Error::System("change to the user", errno),
            (Step::Exec, errno) => self.failure(errno.into()),
        }
    }

    fn prepare(&self) -> Result<Exec<'_>, Failure> {
        Exec::new(&self.program, &self.arguments, self.identity.as_ref())
    }

    /// Starts the command in the device's session.
    pub fn spawn(&self, device: &Device) -> Result<Child, Error> {
        let signals =
            child::catch_signals().map_err(|errno| Error::System("catch signals", errno))?;
        let pid = self.prepare().and_then(|exec| exec.spawn(device));
        Ok(Child::new(
            pid.map_err(|failure| self.explain(failure))?,
            signals,
        ))
    }

    /// Replaces this process with the command. Returns only on failure.
    pub fn exec(&self) -> Error {
        let Err(failure) = self.prepare().and_then(|exec| exec.replace());
        self.explain(failure)
    }
}
