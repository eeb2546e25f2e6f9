//! Finds the cgroup of a running Docker, Podman or containerd container.

use std::fs;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use crate::{Error, cgroup, tool};

/// containerd keeps a folder here for each running container, within one for its namespace.
const CONTAINERD_TASKS: &str = "/run/containerd/io.containerd.runtime.v2.task";
/// The start of an id has to be this long to stand for the whole.
const SHORT_ID: usize = 12;
const MAX_NAME: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    pub name: String,
    /// Empty for a container that was not found, and so can only be detached by its name.
    pub cgroup: String,
    /// The namespace and the name of its Kubernetes pod.
    pub pod: Option<(String, String)>,
}

/// A container's whole id, and its first process.
struct Running {
    id: String,
    pid: u32,
}

pub fn check_name(name: &str) -> Result<(), Error> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME
        && underpass_abi::is_name(name);
    is_valid
        .then_some(())
        .ok_or(Error::BadContainer(name.into()))
}

/// Adds to `answers` why the tool has no such container.
fn inspect(program: &str, name: &str, answers: &mut Vec<String>) -> Option<Running> {
    let format = "--format={{.Id}} {{.State.Pid}}";
    match tool::ask(program, &["container", "inspect", format, name]) {
        Ok(line) => {
            let (id, pid) = line.trim().split_once(' ')?;
            let (id, pid) = (id.into(), pid.parse().ok()?);
            return Some(Running { id, pid });
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => answers.push(format!("{program} says: {error}")),
    }
    None
}

fn containerd_tasks(name: &str) -> impl Iterator<Item = Running> {
    let tasks = glob::glob(&format!("{CONTAINERD_TASKS}/*/*/init.pid"));
    tasks.into_iter().flatten().filter_map(move |file| {
        let file = file.ok()?;
        let id = file.parent()?.file_name()?.to_str()?;
        (id == name || (name.len() >= SHORT_ID && id.starts_with(name))).then_some(())?;
        let pid = fs::read_to_string(&file).ok()?.trim().parse().ok()?;
        Some(Running { id: id.into(), pid })
    })
}

/// A container's first process may lie in a cgroup below the container's own, which has its id.
fn own_part<'a>(path: &'a str, id: &str) -> &'a str {
    let after_id = path.rfind(id).map_or(path.len(), |start| start + id.len());
    &path[..path[after_id..]
        .find('/')
        .map_or(path.len(), |rest| after_id + rest)]
}

pub fn cgroup_of(name: &str) -> Result<String, Error> {
    let mut answers = Vec::new();
    let mut found = Vec::from_iter(containerd_tasks(name));
    found.extend(
        ["docker", "podman"]
            .map(|it| inspect(it, name, &mut answers))
            .into_iter()
            .flatten(),
    );
    let is_known = !found.is_empty();
    found.retain(|it| it.pid != 0);
    found.sort_by_key(|it| it.pid);
    found.dedup_by_key(|it| it.pid);
    match &found[..] {
        [] if is_known => Err(Error::ContainerStopped(name.into())),
        [] => Err(Error::NoContainer(name.into(), answers)),
        [Running { id, pid }] => {
            let path = cgroup::of_process(*pid).ok_or(Error::ContainerStopped(name.into()))?;
            // Following a cgroup that it shares would accelerate programs that nobody has named.
            match path.contains(id) {
                true => Ok(own_part(&path, id).into()),
                false => Err(Error::SharedCgroup(name.into(), *pid)),
            }
        }
        _ => Err(Error::AmbiguousContainer(name.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_cgroup_ends_with_the_folder_that_has_its_id() {
        for (path, own) in [
            (
                "/machine.slice/libpod-ab12.scope/container",
                "/machine.slice/libpod-ab12.scope",
            ),
            (
                "/system.slice/docker-ab12.scope",
                "/system.slice/docker-ab12.scope",
            ),
            ("/docker/ab12/init.scope", "/docker/ab12"),
        ] {
            assert_eq!(own_part(path, "ab12"), own);
        }
    }

    #[test]
    fn a_name_cannot_pass_for_an_option_or_a_path() {
        assert!(check_name("my_app-1.web").is_ok());
        for name in ["", "--help", "../a", "a b", "a\n", &"a".repeat(256)] {
            assert!(check_name(name).is_err(), "{name:?}");
        }
    }
}
