//! The supervisor takes every signal as data, and the command gets the settings that we were given.

use std::sync::OnceLock;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// The signal settings that this process started with, as far as it changes them.
#[derive(Clone, Copy)]
pub struct Inherited {
    mask: SigSet,
    ignored: [(Signal, bool); 2],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Rust's runtime ignores SIGPIPE before `main`, so we must look before that.
#[used]
#[unsafe(link_section = ".init_array")]
static LOOK_BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn look() {
        Inherited::get();
    }
    look
};

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid sigaction, and a null new action changes nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(which: Signal, ignored: bool) -> nix::Result<()> {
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

    pub fn restore(&self) -> nix::Result<()> {
        for (signal, ignored) in self.ignored {
            set_ignored(signal, ignored)?;
        }
        self.mask.thread_set_mask()
    }
}

pub fn catch_all() -> nix::Result<SignalFd> {
    // With SIGCHLD ignored, the child's status would be thrown away.
    set_ignored(Signal::SIGCHLD, false)?;
    SigSet::all().thread_block()?;
    SignalFd::with_flags(
        &SigSet::all(),
        SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
    )
}
