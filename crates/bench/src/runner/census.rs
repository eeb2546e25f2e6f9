//! Counts system calls with the kernel's tracepoint, which also sees those of an unhooked thread.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;

use nix::libc;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_TYPE_TRACEPOINT, perf_event_attr};

const EVENT: &str = "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id";

/// Covers the programs that this thread starts while it lives. It slows them, so time no such run.
pub struct Census(File);

impl Census {
    pub fn start() -> io::Result<Self> {
        let id = fs::read_to_string(EVENT)?.trim().parse();
        let mut event = perf_event_attr {
            type_: PERF_TYPE_TRACEPOINT,
            size: size_of::<perf_event_attr>() as u32,
            config: id.map_err(io::Error::other)?,
            ..Default::default()
        };
        event.set_disabled(1);
        event.set_inherit(1);
        event.set_enable_on_exec(1);
        let flags = libc::c_ulong::from(PERF_FLAG_FD_CLOEXEC);
        // SAFETY: the call reads one description of this size, and returns a new descriptor.
        match unsafe { perf_event_open_sys::perf_event_open(&mut event, 0, -1, -1, flags) } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: nothing else owns it.
            descriptor => Ok(Self(unsafe { File::from_raw_fd(descriptor) })),
        }
    }

    pub fn calls(mut self) -> io::Result<u64> {
        let mut count = [0; 8];
        self.0.read_exact(&mut count)?;
        Ok(u64::from_ne_bytes(count))
    }
}
