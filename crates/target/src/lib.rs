//! What an operator names: a process, a cgroup, a unit or a container.

pub mod cgroup;
mod container;
mod error;
pub mod family;
mod process;
mod subject;
mod tool;
mod unit;

use std::fmt::{self, Display, Formatter};

use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use underpass_abi::Device;

pub use container::Container;
pub use error::Error;
pub use subject::Subject;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// A process with its descendants. `started`, its start time in ticks, tells it from a later
    /// process with the same pid.
    Process {
        pid: u32,
        started: u64,
    },
    /// A cgroup, by its path from the root of the hierarchy.
    Cgroup(String),
    Unit(String),
    Container(Box<Container>),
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

    /// The running container with this name or id.
    pub fn container(name: &str) -> Result<Self, Error> {
        let name = name.trim();
        container::check_name(name)?;
        Ok(Self::Container(Box::new(Container {
            name: name.into(),
            cgroup: container::cgroup_of(name)?,
            pod: None,
        })))
    }

    /// The running container with this name, or else whichever had the name. It serves only to detach.
    pub fn former_container(name: &str) -> Self {
        Self::container(name).unwrap_or(Self::Container(Box::new(Container {
            name: name.trim().into(),
            cgroup: String::new(),
            pod: None,
        })))
    }

    /// A cgroup as the container `NAMESPACE/POD/CONTAINER`.
    pub fn in_pod(self, name: &str) -> Result<Self, Error> {
        self.check_exists()?;
        let parts = Vec::from_iter(name.trim().split('/'));
        let are_names = parts.iter().all(|part| container::check_name(part).is_ok());
        match (self, &parts[..]) {
            (Self::Cgroup(cgroup), [namespace, pod, container]) if are_names => {
                Ok(Self::Container(Box::new(Container {
                    name: container.to_string(),
                    cgroup,
                    pod: Some((namespace.to_string(), pod.to_string())),
                })))
            }
            _ => Err(Error::BadPod(name.into())),
        }
    }

    /// Whether it is a cgroup with a `*`, which stands for any part of one name.
    pub fn is_pattern(&self) -> bool {
        matches!(self, Self::Cgroup(path) if path.contains('*'))
    }

    /// The cgroups that it matches now, if it is a pattern.
    pub fn matches(&self) -> Vec<Self> {
        match self {
            Self::Cgroup(path) => cgroup::matching(path).map(Self::Cgroup).collect(),
            _ => Vec::new(),
        }
    }

    /// Looks its name up, after which its processes can be listed without asking systemd again.
    pub fn subject(&self) -> Result<Subject, Error> {
        Ok(match self {
            Self::Process { pid, .. } => Subject::Family(Pid::from_raw(*pid as i32)),
            Self::Cgroup(path) => Subject::Cgroup(path.clone()),
            Self::Container(container) => Subject::Cgroup(cgroup::normalize(&container.cgroup)?),
            Self::Unit(name) => Subject::Cgroup(unit::cgroup_of(name)?),
        })
    }

    /// The processes that it has now. The caller is never among them.
    pub fn processes(&self) -> Result<Vec<Pid>, Error> {
        Ok(self.subject()?.members())
    }

    pub fn is_process(&self) -> bool {
        matches!(self, Self::Process { .. })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Process { .. } => "pid",
            Self::Cgroup(_) => "cgroup",
            Self::Unit(_) => "unit",
            Self::Container(_) => "container",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Process { pid, .. } => pid.to_string(),
            Self::Cgroup(name) | Self::Unit(name) => name.clone(),
            Self::Container(it) => match &it.pod {
                Some((namespace, pod)) => format!("{namespace}/{pod}/{}", it.name),
                None => it.name.clone(),
            },
        }
    }

    pub fn has_name_of(&self, other: &Self) -> bool {
        (self.kind(), self.name()) == (other.kind(), other.name())
    }

    /// The cgroup that it has, or will have when it runs.
    pub fn find_cgroup(&self) -> Result<Option<String>, Error> {
        Ok(match self.subject()? {
            Subject::Family(_) => None,
            Subject::Cgroup(path) => Some(path),
        })
    }

    /// Fails for a cgroup that does not exist. Commands check this to catch a typo, while a rule
    /// may name a cgroup that is yet to be made.
    pub fn check_exists(&self) -> Result<(), Error> {
        match self {
            Self::Cgroup(path) => cgroup::check_exists(path),
            _ => Ok(()),
        }
    }

    /// Has the session of `device` follow the target. `cgroup` comes from [`Self::find_cgroup`].
    pub fn follow(&self, device: &Device, cgroup: Option<&str>) -> Result<(), Error> {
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
