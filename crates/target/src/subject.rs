//! The processes of a target whose name has been looked up.

use nix::unistd::Pid;

use crate::{cgroup, family};

#[derive(Clone, Debug)]
pub enum Subject {
    /// A process and its descendants.
    Family(Pid),
    /// All that is in the cgroup with this path, or below it.
    Cgroup(String),
}

impl Subject {
    pub fn members(&self) -> Vec<Pid> {
        match self {
            Self::Family(root) => family::members(*root),
            Self::Cgroup(path) => cgroup::members(path),
        }
    }

    pub fn is_alive(&self) -> bool {
        match self {
            Self::Family(root) => family::is_alive(*root),
            Self::Cgroup(_) => !self.members().is_empty(),
        }
    }
}
