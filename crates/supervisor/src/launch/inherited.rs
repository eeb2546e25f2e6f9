//! The state that this process was given, as far as Rust's runtime or the supervisor changes it.
//! A command that we start gets that state, and not ours.

use std::io;
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use nix::fcntl::{OFlag, open};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::stat::Mode;

#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SigSet,
    ignored: [(Signal, bool); 2],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Before `main`, Rust's runtime ignores SIGPIPE and opens the standard descriptors that are closed.
#[used]
#[unsafe(link_section = ".init_array")]
static LOOK_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        Inherited::get();
        reserve_if_closed(libc::STDIN_FILENO, OFlag::O_WRONLY);
        reserve_if_closed(libc::STDOUT_FILENO, OFlag::O_RDONLY);
        reserve_if_closed(libc::STDERR_FILENO, OFlag::O_RDONLY);
    }
    look
};

/// Keeps our own files off a closed descriptor's number. The placeholder is open in the wrong
/// direction, so its use still fails with EBADF, and it is closed again in any command.
fn reserve_if_closed(descriptor: RawFd, direction: OFlag) {
    // SAFETY: the request takes no address.
    if unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0 {
        // All lower numbers are taken, so it gets this one.
        let placeholder = open("/dev/null", direction | OFlag::O_CLOEXEC, Mode::empty());
        let _ = placeholder.map(IntoRawFd::into_raw_fd);
    }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid sigaction, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

pub(super) fn set_ignored(which: Signal, ignored: bool) -> nix::Result<()> {
    let handler = if ignored {
        SigHandler::SigIgn
    } else {
        SigHandler::SigDfl
    };
    // SAFETY: neither setting runs a handler.
    unsafe { signal(which, handler) }.map(drop)
}

impl Inherited {
    pub fn get() -> Self {
        *INHERITED.get_or_init(|| Self {
            mask: SigSet::thread_get_mask().unwrap_or_else(|_| SigSet::empty()),
            ignored: [Signal::SIGPIPE, Signal::SIGCHLD].map(|signal| (signal, is_ignored(signal))),
        })
    }

    /// Gives this process those signal settings again. Safe to call between fork and exec.
    pub fn restore(&self) -> io::Result<()> {
        for (signal, ignored) in self.ignored {
            set_ignored(signal, ignored)?;
        }
        Ok(self.mask.thread_set_mask()?)
    }

    /// Has `command` start with those signal settings.
    pub fn pass_on(self, command: &mut Command) -> &mut Command {
        // SAFETY: the closure only makes system calls, and allocates nothing.
        unsafe { command.pre_exec(move || self.restore()) }
    }
}

/// Fails as a write to standard output would if that is closed. `io::Stdout` hides this error.
pub fn check_output_is_open() -> io::Result<()> {
    // SAFETY: the request takes no address.
    let flags = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFL) };
    if flags < 0 || flags & libc::O_ACCMODE == libc::O_RDONLY {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    Ok(())
}
