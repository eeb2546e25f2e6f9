//! Why there is no estimate.

use std::io;

use nix::errno::Errno;
use nix::unistd::Pid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no process {0}")]
    NoProcess(Pid),
    #[error("process {pid} may not be traced: {reason}")]
    NotPermitted { pid: Pid, reason: String },
    #[error("the process exited too early to be measured; give it more work")]
    ExitedEarly,
    #[error("interrupted before anything was measured")]
    Interrupted,
    #[error("this kernel does not report the CPU time of threads; it needs CONFIG_SCHED_INFO")]
    NoSchedstat,
    #[error("cannot wait for signals: {0}")]
    Signals(Errno),
    #[error("the cgroup {0:?} has no process")]
    EmptyCgroup(String),
    #[error("cannot use perf events: {0}; run this as root")]
    NoPerf(io::Error),
}
