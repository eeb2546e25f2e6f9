//! Paths in the unified cgroup hierarchy.

use std::ffi::CString;
use std::fs;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{Pid, getpid};
use procfs::process::Process;
use underpass_abi::sys::UP_MAX_CGROUP_PATH;
use underpass_abi::{self as abi, Device};

use crate::Error;

/// Where cgroup v2 is mounted if the v1 hierarchies are too, and where if it is alone.
const MOUNTS: [&str; 2] = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"];

fn mount() -> Option<&'static Path> {
    let mut mounts = MOUNTS.into_iter().map(Path::new);
    // A cgroup that is called "unified" has cgroup.type, which only the root lacks.
    mounts.find(|root| {
        root.join("cgroup.controllers").exists() && {
            root.ends_with("cgroup") || !root.join("cgroup.type").exists()
        }
    })
}

pub(crate) fn normalize(given: &str) -> Result<String, Error> {
    let refuse = |why| Err(Error::BadCgroup(given.into(), why));
    let path = Path::new(given.trim());
    let within = mount().into_iter().chain([Path::new(MOUNTS[1])]);
    let within = within
        .filter_map(|root| path.strip_prefix(root).ok())
        .next();
    let text = within.unwrap_or(path).to_string_lossy();
    let names = Vec::from_iter(text.split('/').filter(|name| !["", "."].contains(name)));
    let normal = format!("/{}", names.join("/"));
    if given.trim().is_empty() {
        refuse("it is empty")
    } else if names.contains(&"..") {
        refuse("it contains ..")
    } else if normal.contains(['\0', '\n']) {
        refuse("it contains a line break or a null")
    } else if normal.len() >= UP_MAX_CGROUP_PATH as usize {
        refuse("it is longer than 1,023 bytes")
    } else {
        Ok(normal)
    }
}

pub(crate) fn check_exists(path: &str) -> Result<(), Error> {
    let folder = mount().ok_or(Error::NoHierarchy)?;
    match folder.join(path.trim_start_matches('/')).is_dir() {
        true => Ok(()),
        false => Err(Error::NoCgroup(path.into())),
    }
}

pub fn of_process(pid: u32) -> Option<String> {
    let groups = Process::new(pid as i32).ok()?.cgroups().ok()?;
    let unified = groups.into_iter().find(|group| group.hierarchy == 0);
    unified.map(|group| group.pathname)
}

/// `pattern` is within the hierarchy, in the syntax of the `glob` crate.
fn find(pattern: &str) -> impl Iterator<Item = std::path::PathBuf> + use<> {
    let found = mount().and_then(|root| glob::glob(&format!("{}{pattern}", root.display())).ok());
    found.into_iter().flatten().flatten()
}

/// The cgroups that match `pattern`, in which a `*` stands for any part of one name.
pub fn matching(pattern: &str) -> impl Iterator<Item = String> + use<> {
    let mut parts = Vec::from_iter(pattern.split('*').map(glob::Pattern::escape));
    let last = parts.pop().unwrap_or_default();
    parts.retain(|part| !part.is_empty());
    parts.push(last);
    let folders = find(&parts.join("*")).filter(|path| path.is_dir());
    folders.filter_map(|path| normalize(path.to_str()?).ok())
}

/// The processes in the cgroup or below it. The caller is never among them.
pub fn members(path: &str) -> Vec<Pid> {
    let folder = glob::Pattern::escape(path.trim_end_matches('/'));
    let lists = find(&format!("{folder}/**/cgroup.procs")).flat_map(fs::read_to_string);
    let pids = lists.flat_map(|list| Vec::from_iter(list.lines().flat_map(str::parse)));
    let pids = pids.map(Pid::from_raw);
    pids.filter(|&pid| pid != getpid() && pid.as_raw() > 0)
        .collect()
}

pub(crate) fn watch(device: &Device, path: &str) -> Result<(), Error> {
    let text = CString::new(path).map_err(|_| Error::NoCgroup(path.into()))?;
    device.watch(&text).map_err(|error| match error {
        abi::Error::Request {
            errno: Errno::EBUSY,
            ..
        } => Error::Watched(path.into()),
        abi::Error::Request {
            errno: Errno::EXDEV,
            ..
        } => Error::Namespace,
        other => other.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::normalize;

    #[test]
    fn every_spelling_of_a_path_gives_the_same() {
        for path in ["/a/b", "a/b", "/a//b/", "./a/./b ", "/sys/fs/cgroup/a/b"] {
            assert_eq!(normalize(path).unwrap(), "/a/b");
        }
        assert_eq!(normalize("/sys/fs/cgroup").unwrap(), "/");
        assert_eq!(normalize("/sys/fs/cgroups").unwrap(), "/sys/fs/cgroups");
    }

    #[test]
    fn an_empty_path_is_not_the_root() {
        for path in ["", " ", "/a/../b", "/a\0", "a\nb", &"a".repeat(1023)] {
            assert!(normalize(path).is_err(), "{path:?}");
        }
    }
}
