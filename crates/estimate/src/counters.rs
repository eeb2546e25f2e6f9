//! What the kernel counts for each thread anyway. Reading it does not disturb the thread.

use std::collections::BTreeMap;
use std::time::Instant;

use nix::unistd::Pid;
use procfs::process::{Process, Task};
use underpass_target::{Subject, family};
use underpass_tracer::Thread;

#[derive(Clone, Copy, Debug)]
pub struct Counters {
    at: Instant,
    /// The usage since the thread began. Its `wall_ns` is unused.
    totals: Usage,
    pub running: bool,
}

/// What a thread did between two readings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub wall_ns: f64,
    pub cpu_ns: f64,
    /// Ready to run, but without a CPU.
    pub queued_ns: f64,
    pub user_ticks: f64,
    pub system_ticks: f64,
    /// Calls of `read`, `write` and their relatives.
    pub io_calls: f64,
}

impl Counters {
    pub fn of(thread: Thread) -> Option<Self> {
        Self::read(&thread.task()?)
    }

    fn read(task: &Task) -> Option<Self> {
        let (stat, times) = (task.stat().ok()?, task.schedstat().ok()?);
        Some(Self {
            totals: Usage {
                wall_ns: 0.0,
                cpu_ns: times.sum_exec_runtime as f64,
                queued_ns: times.run_delay as f64,
                user_ticks: stat.utime as f64,
                system_ticks: stat.stime as f64,
                io_calls: task.io().map_or(0.0, |io| (io.syscr + io.syscw) as f64),
            },
            running: stat.state == 'R',
            at: Instant::now(),
        })
    }

    /// The CPU time since the thread began.
    pub fn cpu_ns(&self) -> f64 {
        self.totals.cpu_ns
    }

    pub fn since(&self, earlier: &Self) -> Usage {
        let grown = |of: fn(&Usage) -> f64| (of(&self.totals) - of(&earlier.totals)).max(0.0);
        Usage {
            wall_ns: (self.at - earlier.at).as_nanos().max(1) as f64,
            cpu_ns: grown(|it| it.cpu_ns),
            queued_ns: grown(|it| it.queued_ns),
            user_ticks: grown(|it| it.user_ticks),
            system_ticks: grown(|it| it.system_ticks),
            io_calls: grown(|it| it.io_calls),
        }
    }
}

/// The counters of every thread of a subject.
pub struct Snapshot {
    pub at: Instant,
    pub threads: BTreeMap<Thread, Counters>,
    /// Includes threads and children that have ended.
    pub cpu_ns: f64,
}

impl Snapshot {
    pub fn take(subject: &Subject) -> Self {
        let members = subject.members();
        let (at, mut threads, mut cpu_ns) = (Instant::now(), BTreeMap::new(), 0.0);
        for pid in members {
            let Ok(process) = Process::new(pid.as_raw()) else {
                continue;
            };
            let reaped = process.stat().map_or(0, |stat| stat.cutime + stat.cstime);
            cpu_ns += reaped as f64 * 1e9 / procfs::ticks_per_second() as f64;
            cpu_ns += family::cpu_ns(pid).unwrap_or(0) as f64;
            for task in process.tasks().into_iter().flatten().flatten() {
                let tid = Pid::from_raw(task.tid);
                threads.extend(Counters::read(&task).map(|it| (Thread { pid, tid }, it)));
            }
        }
        Self {
            at,
            threads,
            cpu_ns,
        }
    }

    /// The counters of `thread`, which are zero if it began after the snapshot.
    pub fn of(&self, thread: Thread) -> Counters {
        self.threads.get(&thread).copied().unwrap_or(Counters {
            at: self.at,
            totals: Usage::default(),
            running: false,
        })
    }
}
