//! `underpass attach` and `detach`: ask the daemon to take up a target, or to let it go.

use std::error::Error;

use underpass_daemon::{Policy, Target, Tuning, client};

use super::run::{PolicyName, PolicyOptions};
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    named: Named,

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
}

type Done<T> = Result<T, Box<dyn Error>>;

impl Named {
    fn target(&self, of_pid: impl FnOnce(u32) -> Done<Target>) -> Done<Target> {
        match (self.pid, &self.cgroup) {
            (Some(pid), _) => of_pid(pid),
            (_, Some(path)) => Ok(Target::cgroup(path)?),
            _ => Ok(Target::unit(self.unit.as_deref().unwrap_or_default())?),
        }
    }
}

pub fn attach(Args { named, choice }: Args) -> Exit {
    let tuning = Tuning {
        policy: match choice.policy {
            _ if choice.eager => Policy::Eager,
            PolicyName::Model => Policy::Model,
            PolicyName::Paper => Policy::Paper,
        },
        transition_ns: choice.transition_ns,
    };
    let target = named.target(|pid| Ok(Target::process(pid)?));
    Exit::after_doing(target.and_then(|target| Ok(client::attach(target, tuning)?)))
}

pub fn detach(named: Named) -> Exit {
    let target = named.target(|pid| Ok(Target::pid(pid)));
    Exit::after_doing(target.and_then(|target| Ok(client::detach(target)?)))
}
