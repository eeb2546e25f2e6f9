//! Counts each thread's calls by site.

use std::collections::BTreeMap;

use libc::user_regs_struct;
use nix::unistd::Pid;
use underpass_abi::SYSCALL_SIZE;
use underpass_symbols::Location;
use underpass_tracer::{Next, Observer, Stop, Thread};

use crate::counters::{Counters, Snapshot, Usage};

const CALLS_PER_THREAD: u32 = 500;
/// Far more CPU time than two stops cost the thread, so a gap this long is its own work.
const LONG_GAP_NS: u64 = 50_000;

/// A system-call instruction, with the call that it makes. Forked processes share their sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SiteKey {
    /// After the instruction.
    pub address: u64,
    pub call: u32,
}

impl SiteKey {
    pub fn at(regs: &user_regs_struct) -> Self {
        Self {
            address: regs.rip,
            call: regs.orig_rax as u32,
        }
    }

    /// This reads the process's symbols, which is slow, so call it only while no thread is stopped.
    pub fn locate(self, pid: Pid) -> Location {
        underpass_symbols::locate(pid.as_raw() as u32, self.address.wrapping_sub(SYSCALL_SIZE))
    }
}

/// One thread in one round.
#[derive(Debug, Default)]
pub struct Tally {
    /// What the thread did before it was traced.
    pub free: Usage,
    pub traced: Usage,
    pub calls: BTreeMap<SiteKey, u32>,
    /// The CPU time between calls that lay far apart.
    pub long_gaps_ns: f64,
}

struct Open {
    tally: Tally,
    first: Counters,
    /// The thread's CPU time when it last went back to its own code.
    returned_ns: Option<u64>,
    calls: u32,
}

impl Open {
    fn end_gap(&mut self, thread: Thread) {
        let gap = self
            .returned_ns
            .take()
            .and_then(|start| thread.cpu_ns()?.checked_sub(start));
        self.tally.long_gaps_ns += gap.filter(|&gap| gap > LONG_GAP_NS).unwrap_or(0) as f64;
    }
}

pub struct Census<'a> {
    before: &'a Snapshot,
    /// For each site, a process that has it.
    pub owners: BTreeMap<SiteKey, Pid>,
    open: BTreeMap<Thread, Open>,
    pub tallies: Vec<Tally>,
}

impl<'a> Census<'a> {
    /// `before` is from the start of the undisturbed time.
    pub fn new(before: &'a Snapshot) -> Self {
        Self {
            before,
            owners: BTreeMap::new(),
            open: BTreeMap::new(),
            tallies: Vec::new(),
        }
    }

    fn begin(&mut self, thread: Thread) -> Option<()> {
        let first = Counters::of(thread)?;
        let open = Open {
            tally: Tally {
                free: first.since(&self.before.of(thread)),
                ..Tally::default()
            },
            first,
            returned_ns: thread.cpu_ns(),
            calls: 0,
        };
        self.open.insert(thread, open);
        Some(())
    }
}

impl Observer for Census<'_> {
    fn stopped(&mut self, thread: Thread, stop: Stop) -> Next {
        match (stop, self.open.get_mut(&thread)) {
            (Stop::First, _) => return self.begin(thread).map_or(Next::Leave, |()| Next::Call),
            // Our own stop has caused this restart of an earlier call, so it is not counted.
            (Stop::Entry(regs), _) if regs.orig_rax as i64 == libc::SYS_restart_syscall => {}
            (Stop::Entry(regs), Some(open)) => {
                let site = SiteKey::at(regs);
                open.end_gap(thread);
                open.calls += 1;
                *open.tally.calls.entry(site).or_default() += 1;
                self.owners.insert(site, thread.pid);
            }
            (Stop::Exit(_), Some(open)) if open.calls < CALLS_PER_THREAD => {
                open.returned_ns = thread.cpu_ns();
            }
            _ => return Next::Leave,
        }
        Next::Call
    }

    fn leaving(&mut self, thread: Thread) {
        if let Some((mut open, last)) = self.open.remove(&thread).zip(Counters::of(thread)) {
            open.end_gap(thread);
            open.tally.traced = last.since(&open.first);
            self.tallies.push(open.tally);
        }
    }
}
