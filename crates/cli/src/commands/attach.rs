//! `underpass attach` and `detach`: ask the daemon to take up a target, or to let it go.

use std::error::Error;

use underpass_daemon::{Target, client};

use super::run::PolicyOptions;
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,

    /// With --cgroup: show it as this container of a Kubernetes pod
    #[arg(long, value_name = "NAMESPACE/POD/CONTAINER")]
    pod: Option<String>,

    #[command(flatten)]
    choice: PolicyOptions,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Named {
    /// A process, with its threads and descendants
    #[arg(long)]
    pid: Option<u32>,

    /// Whatever is in this cgroup or below it, now or later
    #[arg(long, value_name = "PATH")]
    cgroup: Option<String>,

    /// A systemd unit, also after it restarts
    #[arg(long, value_name = "NAME")]
    unit: Option<String>,

    /// A running Docker, Podman or containerd container
    #[arg(long, value_name = "ID|NAME")]
    container: Option<String>,
}

type Done<T> = Result<T, Box<dyn Error>>;

/// The target that `--cgroup`, `--unit` or `--container` names, if one of them is given.
pub fn group_of_processes([cgroup, unit, container]: [&Option<String>; 3]) -> Done<Option<Target>> {
    Ok(match (cgroup, unit, container) {
        (Some(path), ..) => Some(Target::cgroup(path)?),
        (_, Some(name), _) => Some(Target::unit(name)?),
        (.., Some(name)) => Some(Target::container(name)?),
        _ => None,
    })
}

impl Named {
    pub fn running(&self) -> Done<Target> {
        match group_of_processes([&self.cgroup, &self.unit, &self.container])? {
            Some(target) => Ok(target),
            None => Ok(Target::process(
                self.pid.expect("the parser requires one of the four"),
            )?),
        }
    }

    /// A process or a container may have ended since it was attached.
    fn attached(&self) -> Done<Target> {
        match (self.pid, &self.container) {
            (Some(pid), _) => Ok(Target::pid(pid)),
            (_, Some(name)) => Ok(Target::former_container(name)),
            _ => self.running(),
        }
    }
}

pub fn attach(Args { named, pod, choice }: Args) -> Exit {
    let target = named.running().and_then(|target| match pod {
        Some(name) => Ok(target.in_pod(&name)?),
        None => Ok(target),
    });
    Exit::after_doing(target.and_then(|target| Ok(client::attach(target, choice.tuning())?)))
}

pub fn detach(named: Named) -> Exit {
    Exit::after_doing(
        named
            .attached()
            .and_then(|target| Ok(client::detach(target)?)),
    )
}
