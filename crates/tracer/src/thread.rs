//! Names a thread, and finds it in `/proc`.

use nix::unistd::Pid;
use procfs::process::{Process, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread {
    pub pid: Pid,
    pub tid: Pid,
}

impl Thread {
    pub fn task(self) -> Option<Task> {
        let process = Process::new(self.pid.as_raw()).ok()?;
        process.task_from_tid(self.tid.as_raw()).ok()
    }

    /// Exact for a stopped thread, and up to a tick behind for a running one.
    pub fn cpu_ns(self) -> Option<u64> {
        Some(self.task()?.schedstat().ok()?.sum_exec_runtime)
    }
}
