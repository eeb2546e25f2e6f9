//! Whether a process may be traced, and if not, why.

use std::fs::{self, File};
use std::io::ErrorKind;

use nix::unistd::{Pid, geteuid, getpid};
use procfs::process::{Process, StatFlags};
use underpass_target::{Subject, family};

use crate::error::Error;

const YAMA: &str = "/proc/sys/kernel/yama/ptrace_scope";

/// Does not stop the process: opening its memory takes the same permission as tracing it.
pub fn check(subject: &Subject, will_trace: bool) -> Result<(), Error> {
    let pid = match subject {
        Subject::Family(pid) => *pid,
        Subject::Cgroup(path) => *subject
            .members()
            .first()
            .ok_or(Error::EmptyCgroup(path.clone()))?,
    };
    let process = Process::new(pid.as_raw()).map_err(|_| Error::NoProcess(pid))?;
    let traced = process.status().is_ok_and(|status| status.tracerpid != 0);
    let is_kernel = process
        .stat()
        .is_ok_and(|stat| stat.flags & StatFlags::PF_KTHREAD.bits() != 0);
    let denied = File::open(format!("/proc/{pid}/mem"))
        .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if !family::is_alive(pid) {
        Err(Error::ExitedEarly)
    } else if (traced && will_trace) || is_kernel || denied || pid == getpid() {
        Err(refusal(pid))
    } else {
        Ok(())
    }
}

/// Explains a refusal to trace `pid`.
pub fn refusal(pid: Pid) -> Error {
    let status = Process::new(pid.as_raw()).and_then(|process| process.status());
    let user = geteuid();
    let scope = fs::read_to_string(YAMA).unwrap_or_default();
    let reason = match (status, scope.trim()) {
        _ if pid == getpid() => "it is underpass itself".into(),
        (Ok(status), _) if status.tracerpid != 0 => {
            format!(
                "process {} already traces it; detach that first",
                status.tracerpid
            )
        }
        (Ok(status), _) if status.vmsize.is_none() => "it is a kernel thread".into(),
        (Ok(status), _) if !user.is_root() && status.euid != user.as_raw() => {
            "it belongs to another user; run this as root".into()
        }
        (_, "3") => "kernel.yama.ptrace_scope is 3, which forbids all tracing".into(),
        (_, scope @ ("1" | "2")) if !user.is_root() => {
            format!("kernel.yama.ptrace_scope is {scope}; run this as root")
        }
        _ => "the kernel refuses; run this as root, with CAP_SYS_PTRACE".into(),
    };
    Error::NotPermitted { pid, reason }
}
