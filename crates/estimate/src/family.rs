//! A process and its descendants.

use nix::time::clock_getcpuclockid;
use nix::unistd::{Pid, getpid};
use procfs::process::{Process, all_processes};

/// `root` first, and each parent before its children. The caller is never among them.
pub fn members(root: Pid) -> Vec<Pid> {
    let processes = all_processes().into_iter().flatten();
    let stats = processes.filter_map(|process| process.ok()?.stat().ok());
    let mut others: Vec<_> = stats.filter(|stat| stat.pid != getpid().as_raw()).collect();
    let mut members = vec![root];
    let mut next = 0;
    while let Some(&parent) = members.get(next) {
        let children = others.extract_if(.., |stat| stat.ppid == parent.as_raw());
        members.extend(children.map(|stat| Pid::from_raw(stat.pid)));
        next += 1;
    }
    members
}

/// The CPU time of all of a process's threads, living and dead.
pub fn cpu_ns(pid: Pid) -> Option<u64> {
    let time = clock_getcpuclockid(pid).ok()?.now().ok()?;
    Some(std::time::Duration::from(time).as_nanos() as u64)
}

pub fn is_alive(pid: Pid) -> bool {
    // A first thread that has ended is a zombie while the others go on.
    let stat = Process::new(pid.as_raw()).and_then(|process| process.stat());
    stat.is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)
}
