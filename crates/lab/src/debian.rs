//! Fetches Debian's cloud kernels and their headers, without installing them and without root.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use crate::cache::{self, Cache};
use crate::host::{self, Context};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("apt does not know {0}; the lab needs Debian 12's sources, then `apt-get update`")]
    Unknown(String),
    #[error("{0}\ncheck the network, and run `apt-get update` in case the package lists are stale")]
    Download(host::Error),
    #[error(transparent)]
    Host(#[from] host::Error),
}

/// A line of Debian kernels. The lab takes whichever release of it is current.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Series {
    V6_1,
    #[default]
    V6_12,
}

impl Series {
    pub const ALL: [Self; 2] = [Self::V6_1, Self::V6_12];

    fn headers_package(self) -> &'static str {
        match self {
            Self::V6_1 => "linux-headers-cloud-amd64",
            Self::V6_12 => "linux-headers-6.12-cloud-amd64",
        }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        })
    }
}

impl FromStr for Series {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|series| series.to_string() == name)
            .ok_or("the kernels are 6.1 and 6.12")
    }
}

/// A kernel's packages, unpacked under `root` as they would be under `/`.
pub struct Unpacked {
    pub root: PathBuf,
    pub release: String,
}

pub fn fetch(cache: &Cache, series: Series) -> Result<Unpacked, Error> {
    let dir = cache.path(format!("kernels/{series}"));
    let root = dir.join("root");
    if !root.exists() {
        let _progress = host::progress(format!("Fetching Debian's {series} kernel"));
        let _lock = cache::lock(&dir)?;
        if !root.exists() {
            // The rename publishes a whole tree or none, so readers need no lock.
            let staging = dir.join("staging");
            if staging.exists() {
                fs::remove_dir_all(&staging).cannot("remove", &staging)?;
            }
            fs::create_dir(&staging).cannot("create", &staging)?;
            unpack(series, &staging)?;
            fs::rename(staging.join("root"), &root).cannot("create", &root)?;
            fs::remove_dir_all(&staging).cannot("remove", &staging)?;
        }
    }
    let marker = root.join("release");
    let release = fs::read_to_string(&marker).cannot("read", &marker)?;
    Ok(Unpacked { root, release })
}

fn unpack(series: Series, staging: &Path) -> Result<(), Error> {
    let headers = dependency(series.headers_package(), "linux-headers-")?;
    let common = dependency(&headers, "linux-headers-")?;
    let kbuild = dependency(&headers, "linux-kbuild-")?;
    let release = headers.trim_start_matches("linux-headers-");
    let image = format!("linux-image-{release}");

    host::run(
        Command::new(host::require("apt-get", "apt")?)
            .args(["download", &image, &headers, &common, &kbuild])
            .current_dir(staging),
    )
    .map_err(Error::Download)?;

    let root = staging.join("root");
    let dpkg = host::require("dpkg-deb", "dpkg")?;
    for entry in fs::read_dir(staging).cannot("read", staging)? {
        let path = entry.cannot("read", staging)?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            host::run(Command::new(&dpkg).arg("-x").arg(&path).arg(&root))?;
        }
    }

    // Debian's Makefile includes its sibling by way of /usr/src.
    let makefile = root.join(format!("usr/src/{headers}/Makefile"));
    let include =
        format!("include $(realpath $(dir $(lastword $(MAKEFILE_LIST)))../{common})/Makefile\n");
    fs::write(&makefile, include).cannot("write", &makefile)?;
    let marker = root.join("release");
    Ok(fs::write(&marker, release).cannot("write", &marker)?)
}

/// The dependency of `package` whose name starts with `prefix`.
fn dependency(package: &str, prefix: &str) -> Result<String, Error> {
    let apt_cache = host::require("apt-cache", "apt")?;
    host::run(Command::new(apt_cache).args(["depends", package]))
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Depends: "))
        .find(|name| name.starts_with(prefix))
        .map(str::to_owned)
        .ok_or_else(|| Error::Unknown(package.to_owned()))
}
