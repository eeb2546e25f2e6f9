//! A process and its descendants.

use std::collections::HashMap;

use nix::time::clock_getcpuclockid;
use nix::unistd::{Pid, getpid};
use procfs::process::{Process, all_processes};

/// The pid and the start of each descendant, parents first.
pub(crate) fn descendants(root: u32) -> Vec<(u32, u64)> {
    let mut children: HashMap<u32, Vec<(u32, u64)>> = HashMap::new();
    let processes = all_processes().into_iter().flatten().flatten();
    for stat in processes.filter_map(|process| process.stat().ok()) {
        let siblings = children.entry(stat.ppid as u32).or_default();
        siblings.push((stat.pid as u32, stat.starttime));
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(&(pid, _)) = found.get(next) {
        found.extend(children.remove(&pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// `root` first, and each parent before its children. The caller is never among the children.
pub fn members(root: Pid) -> Vec<Pid> {
    let others = descendants(root.as_raw() as u32).into_iter();
    let others = others.map(|(pid, _)| Pid::from_raw(pid as i32));
    [root]
        .into_iter()
        .chain(others.filter(|&pid| pid != getpid()))
        .collect()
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
