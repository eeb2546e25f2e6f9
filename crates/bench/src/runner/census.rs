//! Counts system calls with the kernel's tracepoint, which also sees those of an unhooked thread.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;

use nix::libc;
use nix::unistd::Pid;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_TYPE_TRACEPOINT, perf_event_attr};

const EVENT: &str = "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id";

/// It slows the programs that it covers, so time no such run.
pub struct Census(Vec<File>);

fn event() -> io::Result<perf_event_attr> {
    let id = fs::read_to_string(EVENT)?.trim().parse();
    Ok(perf_event_attr {
        type_: PERF_TYPE_TRACEPOINT,
        size: size_of::<perf_event_attr>() as u32,
        config: id.map_err(io::Error::other)?,
        ..Default::default()
    })
}

fn open(mut event: perf_event_attr, thread: libc::pid_t) -> io::Result<File> {
    let flags = libc::c_ulong::from(PERF_FLAG_FD_CLOEXEC);
    // SAFETY: the call reads one description of this size, and returns a new descriptor.
    match unsafe { perf_event_open_sys::perf_event_open(&mut event, thread, -1, -1, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

impl Census {
    /// Covers the programs that this thread starts while it lives.
    pub fn start() -> io::Result<Self> {
        let mut event = event()?;
        event.set_disabled(1);
        event.set_inherit(1);
        event.set_enable_on_exec(1);
        Ok(Self(vec![open(event, 0)?]))
    }

    /// Covers the threads that these processes have now.
    pub fn of(processes: &[Pid]) -> io::Result<Self> {
        let event = event()?;
        let tasks = |pid: &Pid| procfs::process::Process::new(pid.as_raw())?.tasks();
        let threads = processes.iter().flat_map(tasks).flatten().flatten();
        let counters = threads.map(|thread| open(event, thread.tid));
        counters.collect::<io::Result<_>>().map(Self)
    }

    pub fn calls(self) -> io::Result<u64> {
        let read = |mut counter: File| {
            let mut count = [0; 8];
            counter.read_exact(&mut count)?;
            Ok(u64::from_ne_bytes(count))
        };
        self.0.into_iter().map(read).sum()
    }
}
