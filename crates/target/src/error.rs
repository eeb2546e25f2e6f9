//! Why a target cannot be found or followed.

use std::io;

use nix::errno::Errno;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no process {0}")]
    NoProcess(u32),
    #[error("process {0} has ended, and another process now has its pid")]
    Reused(u32),
    #[error("{0} is a thread of process {1}; name the process")]
    Thread(u32, u32),
    #[error("process {0} is a kernel thread")]
    KernelThread(u32),
    #[error("process {0} is the daemon itself")]
    Itself(u32),
    #[error("process {0} is followed already, by another target or by `underpass run`")]
    Followed(u32),
    #[error("{0:?} is not the path of a cgroup: {1}")]
    BadCgroup(String, &'static str),
    #[error("there is no cgroup {0:?}")]
    NoCgroup(String),
    #[error("the unified cgroup hierarchy is not mounted")]
    NoHierarchy,
    #[error("the cgroup {0:?} is attached already, under another name")]
    Watched(String),
    #[error("the daemon runs in a cgroup namespace, where it cannot follow cgroups")]
    Namespace,
    #[error("{0:?} is not the name of a unit")]
    BadUnit(String),
    #[error("systemd knows no unit {0}")]
    NoUnit(String),
    #[error("the unit {0} is masked, or of a kind that runs no processes")]
    Empty(String),
    #[error("cannot ask systemd about {0}: {1}")]
    Systemd(String, io::Error),
    #[error("{0:?} is neither the name nor the id of a container")]
    BadContainer(String),
    #[error("Docker, Podman and containerd know no container {0}{answers}", answers = listed(.1))]
    NoContainer(String, Vec<String>),
    #[error("--pod needs --cgroup and a name of the form NAMESPACE/POD/CONTAINER, and has {0:?}")]
    BadPod(String),
    #[error("the container {0} is not running")]
    ContainerStopped(String),
    #[error("{0} names several containers; give the whole id of one")]
    AmbiguousContainer(String),
    #[error("the container {0} has no cgroup of its own; name it as the process {1}")]
    SharedCgroup(String, u32),
    #[error("cannot open process {0}: {1}")]
    Open(u32, Errno),
    #[error("cannot start a thread for the target: {0}")]
    NoThread(io::Error),
    #[error(transparent)]
    Module(#[from] underpass_abi::Error),
}

fn listed(answers: &[String]) -> String {
    String::from_iter(answers.iter().map(|answer| format!("; {answer}")))
}
