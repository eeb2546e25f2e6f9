//! One thread's perf events on the tracepoints of its system calls.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::unistd::Pid;
use perf_event::data::Record;
use perf_event::events::Tracepoint;
use perf_event::{Builder, Clock, Counter, SampleFlag, Sampler};

use crate::census::SiteKey;

/// The samples of one burst, and room for them.
pub const BURST: usize = 400;
const RING_BYTES: usize = 128 * BURST;
/// The bit of the instruction pointer in perf's mask of registers.
const REGISTER_IP: u64 = 1 << 8;
/// A call's number follows the fields that all tracepoints have.
const NUMBER_AT: usize = 8;

// Lets a disabled event take this many more samples.
nix::ioctl_write_int_bad!(refresh, nix::request_code_none!(b'$', 2));

#[derive(Clone, Copy)]
pub struct Tracepoints {
    entry: Tracepoint,
    exit: Tracepoint,
}

/// A mount of tracefs that is attached to no folder, so that the machine's own mounts stay as they are.
fn private_tracefs() -> nix::Result<OwnedFd> {
    const CLOSE_ON_EXEC: u32 = 1;
    const CREATE: u32 = 6;
    // SAFETY: the one address is that of a constant string, and each descriptor is new.
    unsafe {
        let owned = |result| Errno::result(result).map(|fd| OwnedFd::from_raw_fd(fd as i32));
        let context = owned(libc::syscall(
            libc::SYS_fsopen,
            c"tracefs".as_ptr(),
            CLOSE_ON_EXEC,
        ))?;
        let context = context.as_raw_fd();
        Errno::result(libc::syscall(
            libc::SYS_fsconfig,
            context,
            CREATE,
            0usize,
            0usize,
            0,
        ))?;
        owned(libc::syscall(libc::SYS_fsmount, context, CLOSE_ON_EXEC, 0))
    }
}

impl Tracepoints {
    fn read(tracefs: &str) -> io::Result<Self> {
        let tracepoint = |name| {
            let id = fs::read_to_string(format!("{tracefs}/events/raw_syscalls/{name}/id"))?;
            id.trim()
                .parse()
                .map(Tracepoint::with_id)
                .map_err(io::Error::other)
        };
        Ok(Self {
            entry: tracepoint("sys_enter")?,
            exit: tracepoint("sys_exit")?,
        })
    }

    pub fn find() -> io::Result<Self> {
        Self::read("/sys/kernel/tracing").or_else(|_| {
            let mount = private_tracefs()?;
            Self::read(&format!("/proc/self/fd/{}", mount.as_raw_fd()))
        })
    }
}

/// A call, and the time from its return to the thread's next call.
pub struct Call {
    pub site: SiteKey,
    /// That time and the next call's number, if the burst has seen the next call.
    pub gap_ns: Option<(u64, u32)>,
}

pub struct Events {
    count: Counter,
    counted: u64,
    entries: Sampler,
    exits: Sampler,
    /// The samples that `exits` and `entries` took in the last burst, by which the next one refills
    /// their allowance.
    used: [usize; 2],
}

fn drain(sampler: &mut Sampler) -> Vec<(u64, Option<SiteKey>)> {
    let mut samples = Vec::new();
    while let Some(record) = sampler.next_record() {
        let Ok(Record::Sample(sample)) = record.parse_record() else {
            continue;
        };
        let site = || {
            let number = sample.raw()?.get(NUMBER_AT..)?.first_chunk()?;
            Some(SiteKey {
                address: *sample.regs_user()?.regs.first()?,
                call: u32::from_le_bytes(*number),
            })
        };
        samples.extend(sample.time().map(|time| (time, site())));
    }
    samples
}

impl Events {
    /// The events count at once, and take samples from the first [`Self::start_burst`] on.
    pub fn open(tracepoints: Tracepoints, tid: Pid) -> io::Result<Self> {
        let builder = |tracepoint| {
            let mut builder = Builder::new(tracepoint);
            builder.observe_pid(tid.as_raw()).any_cpu().include_kernel();
            builder
        };
        let sampler = |tracepoint, fields| {
            let mut builder = builder(tracepoint);
            builder
                .sample_period(1)
                .sample(fields)
                .clockid(Clock::MONOTONIC);
            builder
                .sample_regs_user(REGISTER_IP)
                .build()?
                .sampled(RING_BYTES)
        };
        let call = SampleFlag::TIME | SampleFlag::RAW | SampleFlag::REGS_USER;
        Ok(Self {
            count: builder(tracepoints.entry).enabled(true).build()?,
            counted: 0,
            entries: sampler(tracepoints.entry, call)?,
            exits: sampler(tracepoints.exit, SampleFlag::TIME)?,
            used: [BURST; 2],
        })
    }

    /// The calls since this was last asked.
    pub fn take_count(&mut self) -> u64 {
        let now = self.count.read().unwrap_or(self.counted);
        now - std::mem::replace(&mut self.counted, now)
    }

    /// The kernel switches each event off again once it has taken a burst's samples.
    pub fn start_burst(&mut self) {
        for (sampler, used) in [&self.exits, &self.entries].into_iter().zip(&mut self.used) {
            // SAFETY: the request takes a number. It fails only for a thread that has ended.
            let _ = unsafe { refresh(sampler.as_raw_fd(), std::mem::take(used) as i32) };
        }
    }

    pub fn end_burst(&mut self) -> Vec<Call> {
        let _ = (self.entries.disable(), self.exits.disable());
        let (entries, exits) = (drain(&mut self.entries), drain(&mut self.exits));
        self.used = [exits.len(), entries.len()];
        let call = |(position, &(start, site)): (usize, &(u64, Option<SiteKey>))| {
            let gap_ns = || {
                let (next_start, next) = *entries.get(position + 1)?;
                let (end, _) = *exits.get(exits.partition_point(|exit| exit.0 < start))?;
                Some((next_start.checked_sub(end)?, next?.call))
            };
            Some(Call {
                site: site?,
                gap_ns: gap_ns(),
            })
        };
        entries.iter().enumerate().filter_map(call).collect()
    }
}
