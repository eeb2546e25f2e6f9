//! What the runner is told to do, and what it answers. Both cross into a guest as JSON.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The clock counts instructions, so nothing is gained by a second thread.
    pub counting: bool,
    /// A folder on the disk under test.
    pub disk: Option<PathBuf>,
    pub runs: Vec<Run>,
}

/// One start of one program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub work: Work,
    pub place: Storage,
    pub fixtures: Vec<Fixture>,
    /// The options of `underpass run`, or none for a native run.
    pub accelerate: Option<Vec<String>>,
    /// How often it is run first, with a folder for its profiles.
    pub earlier_runs: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    /// Prints its own elapsed and CPU time.
    Timed(Vec<OsString>),
    /// Timed from outside by `timer`, so that the supervisor is included.
    Whole {
        timer: PathBuf,
        command: Vec<OsString>,
    },
    /// Prints the supervisor's resident memory.
    Footprint(Vec<OsString>),
    Serve {
        server: Server,
        warm_up: u64,
        /// In a count, the warm-up goes on until the server has run this many instructions, or half
        /// of them if it has repaid its learning by then.
        warm_up_ns: u64,
        requests: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Server {
    pub program: PathBuf,
    pub service: Service,
    /// Of the value or the file.
    pub bytes: usize,
    /// A program that starts it under a seccomp filter.
    pub container: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Service {
    RedisGet,
    RedisSet,
    Memcached,
    Nginx { workers: u32 },
    GoHttp,
    Haproxy,
    Postgres,
}

/// The working directory of a run, which is also where its fixtures go.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Storage {
    Memory,
    Disk,
    Current,
}

/// Input that is made before the first run that names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fixture {
    pub name: String,
    pub contents: Contents,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Contents {
    Bytes(u64),
    /// What this shell script leaves at `$1`.
    Made(String),
    /// Nothing: what the run before has left under this name is removed.
    Absent,
    Lines {
        line: String,
        count: u64,
    },
    Folder {
        files: u64,
        bytes: u64,
    },
    /// No file: it is loaded under the fixture's name for the length of each run.
    SafeLibrary(PathBuf),
    /// Folders of small files, of which every tenth starts with `magic`.
    Tree {
        folders: u64,
        files: u64,
        magic: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub elapsed_ns: u64,
    pub cpu_ns: u64,
    pub resident_bytes: u64,
    /// The rest are known only for an accelerated run, and cover all of it.
    pub calls: u64,
    pub bypassed: u64,
    pub supervisor_ns: u64,
    pub net_saved_ns: i64,
    /// The same work's CPU time without acceleration, if the one run has done it both ways.
    pub native_cpu_ns: Option<u64>,
}

/// A run's sample, or why there is none.
pub type Answer = Result<Sample, String>;
