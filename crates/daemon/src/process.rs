//! Makes this process the daemon: its lock, its signals and its limit on descriptors.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::thread;

use nix::fcntl::{Flock, FlockArg};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::geteuid;

use crate::RUNTIME_PATH;
use crate::error::{Error, cannot};
use crate::event::{Event, Events};

pub fn lock() -> Result<Flock<File>, Error> {
    if !geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    let open = || {
        fs::create_dir_all(RUNTIME_PATH)?;
        fs::set_permissions(RUNTIME_PATH, Permissions::from_mode(0o755))?;
        let mut options = File::options();
        options.create(true).append(true).mode(0o600);
        options.open(Path::new(RUNTIME_PATH).join("lock"))
    };
    let file = open().map_err(cannot(format!("use {RUNTIME_PATH}")))?;
    Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|_| Error::Running)
}

/// Threads inherit the mask, so this comes before the first of them.
pub fn catch_signals(events: Events) -> io::Result<()> {
    let signals = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    let forward = move || {
        while let Ok(signal) = signals.wait() {
            let _ = events.send(match signal {
                Signal::SIGHUP => Event::Reload,
                _ => Event::Stop,
            });
        }
    };
    let builder = thread::Builder::new().name("signals".into());
    builder.spawn(forward).map(drop)
}

/// Each target takes two descriptors, which the usual soft limit does not allow for.
pub fn raise_file_limit() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for both calls. If they fail, an attach says that it lacks files.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}
