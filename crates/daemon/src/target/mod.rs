//! What an operator names: a process, a cgroup or a unit.

mod cgroup;
mod process;
mod unit;

use std::fmt::{self, Display, Formatter};
use std::io;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use underpass_abi::Device;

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
    #[error("cannot open process {0}: {1}")]
    Open(u32, Errno),
    #[error("cannot start a thread for the target: {0}")]
    NoThread(io::Error),
    #[error(transparent)]
    Module(#[from] underpass_abi::Error),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// With its descendants. When it `started`, in ticks, tells it from a later holder of the pid.
    Process {
        pid: u32,
        started: u64,
    },
    /// From the root of the hierarchy.
    Cgroup(String),
    Unit(String),
}

impl Target {
    /// The process that has `pid` now.
    pub fn process(pid: u32) -> Result<Self, Error> {
        let started = process::start_of(pid)?;
        Ok(Self::Process { pid, started })
    }

    /// Whichever process had `pid` when it was attached. It serves only to detach.
    pub fn pid(pid: u32) -> Self {
        Self::Process { pid, started: 0 }
    }

    /// Takes the path with or without the hierarchy's mount point.
    pub fn cgroup(path: &str) -> Result<Self, Error> {
        cgroup::normalize(path).map(Self::Cgroup)
    }

    /// A name without a suffix is a service's.
    pub fn unit(name: &str) -> Result<Self, Error> {
        unit::normalize(name).map(Self::Unit)
    }

    pub(crate) fn is_process(&self) -> bool {
        matches!(self, Self::Process { .. })
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Process { .. } => "pid",
            Self::Cgroup(_) => "cgroup",
            Self::Unit(_) => "unit",
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Process { pid, .. } => pid.to_string(),
            Self::Cgroup(name) | Self::Unit(name) => name.clone(),
        }
    }

    pub(crate) fn has_name_of(&self, other: &Self) -> bool {
        (self.kind(), self.name()) == (other.kind(), other.name())
    }

    /// The cgroup that it has, or will have when it runs.
    pub(crate) fn find_cgroup(&self) -> Result<Option<String>, Error> {
        match self {
            Self::Process { .. } => Ok(None),
            Self::Cgroup(path) => Ok(Some(path.clone())),
            Self::Unit(name) => unit::cgroup_of(name).map(Some),
        }
    }

    /// A rule may name a cgroup that is yet to be made, but a person at a prompt has mistyped.
    pub(crate) fn check_exists(&self) -> Result<(), Error> {
        match self {
            Self::Cgroup(path) => cgroup::check_exists(path),
            _ => Ok(()),
        }
    }

    /// Gives it to a session. `cgroup` comes from [`Self::find_cgroup`].
    pub(crate) fn follow(&self, device: &Device, cgroup: Option<&str>) -> Result<(), Error> {
        if let Self::Process { pid, started } = *self {
            process::attach_family(device, pid, started)?;
        }
        cgroup.map_or(Ok(()), |path| cgroup::watch(device, path))
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind(), self.name())
    }
}
