//! What the daemon reports. `docs/monitoring.md` describes each field.

use serde::{Deserialize, Serialize};
use underpass_abi::Device;
use underpass_supervisor::report::{self, Exits, Site};
pub use underpass_trial::Gain;

use crate::Policy;
pub use crate::totals::Totals;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub schema: u32,
    /// The daemon's version.
    pub version: String,
    pub module: Module,
    /// Why the file was refused at the latest reload.
    pub config_error: Option<String>,
    pub targets: Vec<Target>,
    pub published: Vec<Published>,
    /// The counts of pid targets that have gone. The metrics keep them, so that no counter falls.
    #[serde(skip)]
    pub(crate) past_pids: Totals,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Module {
    /// Why the module cannot be used.
    pub error: Option<String>,
    pub off: bool,
    pub arena_used: u64,
    pub arena_size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Config,
    Command,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub kind: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<Kubernetes>,
    pub policy: Policy,
    pub source: Source,
    /// Why the target is not followed now.
    pub waiting: Option<String>,
    /// Its supervisor did not answer in time, so the counts are those of an earlier status.
    #[serde(default)]
    pub stale: bool,
    /// None while it waits, and for a user who may not see all of its processes.
    pub totals: Option<Totals>,
    pub processes: Vec<Process>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kubernetes {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub uid: u32,
    pub bypassed: u64,
    pub exits: Exits,
    /// Modelled.
    pub saved_ns: Option<f64>,
    pub sites: Vec<Site>,
}

/// A rule for an anycall program or a safe library.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    pub kind: String,
    /// Its file, or the name of a built-in program.
    pub origin: String,
    pub name: Option<String>,
    /// Why the rule is not in force.
    pub error: Option<String>,
}

impl Module {
    pub(crate) fn now(is_marked_off: bool) -> Self {
        match Device::open().and_then(|device| device.info()) {
            Ok(info) => Self {
                error: None,
                off: is_marked_off || info.off != 0,
                arena_used: info.arena_used,
                arena_size: info.arena_size,
            },
            Err(error) => Self {
                error: Some(error.to_string()),
                off: is_marked_off,
                ..Self::default()
            },
        }
    }
}

impl Process {
    /// The process has no name and no owner until [`Status::seen_by`].
    pub(crate) fn new(pid: u32, mut sites: Vec<Site>) -> Self {
        sites.sort_by_cached_key(|site| (std::cmp::Reverse(site.bypassed), site.symbol.clone()));
        let mut exits = Exits::default();
        sites.iter().for_each(|site| exits.add(site.exits));
        Self {
            pid,
            name: String::new(),
            uid: 0,
            bypassed: sites.iter().map(|site| site.bypassed).sum(),
            exits,
            saved_ns: report::sum_known(sites.iter().map(|site| site.saved_ns)),
            sites,
        }
    }

    /// A process that is not dumpable, such as a set-user-ID one, belongs to root here.
    fn identify(&mut self) -> Option<()> {
        use std::os::unix::fs::MetadataExt;
        let path = format!("/proc/{}/comm", self.pid);
        let name = std::fs::read(&path).ok()?;
        self.name = String::from_utf8_lossy(name.strip_suffix(b"\n")?).into();
        self.uid = std::fs::metadata(&path).ok()?.uid();
        Some(())
    }
}

impl Status {
    /// Names the processes, and leaves out all that is not `uid`'s, unless that is root.
    pub(crate) fn seen_by(mut self, uid: u32) -> Self {
        for target in &mut self.targets {
            let processes = &mut target.processes;
            processes.retain_mut(|one| one.identify().is_some() && (uid == 0 || one.uid == uid));
        }
        if uid != 0 {
            self.config_error = None;
            self.published.clear();
            self.targets.retain(|target| !target.processes.is_empty());
            self.targets
                .iter_mut()
                .for_each(|target| target.totals = None);
        }
        self
    }
}
