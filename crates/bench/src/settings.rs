//! What the user chooses.

use std::ffi::OsString;
use std::path::PathBuf;

use underpass_lab::Series;

use crate::experiments::Experiment;
use crate::policy::Policy;

pub enum Subject {
    Experiments(Vec<&'static Experiment>),
    Command(Vec<OsString>),
}

pub struct Settings {
    /// The `underpass` executable.
    pub executable: PathBuf,
    pub subject: Subject,
    /// Fewer operations, and only the ends of each sweep.
    pub quick: bool,
    /// Pairs of wall-clock runs; two or more. A count needs only one.
    pub rounds: u32,
    /// By default the model, as for `underpass run`.
    pub policy: Option<Policy>,
    /// Count instructions in the lab, even where a clock could be read.
    pub count: bool,
    /// Count, in the QEMU that has `JMPS`.
    pub isa: bool,
    /// Model a machine whose transition costs this much.
    pub transition_cycles: Option<u32>,
    /// By default both ways in the lab. This machine is as it was booted.
    pub isolation: Option<bool>,
    /// Boot the guests with `mitigations=off`, which leaves no isolation either.
    pub unmitigated: bool,
    pub kernel: Series,
    /// Copied into the guests.
    pub with: Vec<PathBuf>,
    /// For this machine: a folder on the disk to read from, and an interface for XDP.
    pub disk: Option<PathBuf>,
    pub interface: Option<String>,
}
