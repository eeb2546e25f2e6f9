//! Debian's kernels, each with its headers and the compiler that it was built with.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use crate::cache::Cache;
use crate::host::{self, Context};
use crate::root::{self, Packages};

/// A line of Debian kernels. The lab takes whichever release of it is current.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Series {
    V6_1,
    #[default]
    V6_12,
    /// The 6.12 that Debian 13 ships.
    V6_12Trixie,
    /// The newest in Debian 13's backports.
    Latest,
}

impl Series {
    pub const ALL: [Self; 4] = [Self::V6_1, Self::V6_12, Self::V6_12Trixie, Self::Latest];
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
            Self::V6_12Trixie => "6.12-trixie",
            Self::Latest => "latest",
        })
    }
}

impl FromStr for Series {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|series| series.to_string() == name)
            .ok_or("the kernels are 6.1, 6.12, 6.12-trixie and latest")
    }
}

/// One of Debian's configurations of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavour {
    #[default]
    Cloud,
    /// For real machines. It has most drivers as modules, which a guest lacks.
    Generic,
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cloud => "cloud",
            Self::Generic => "generic",
        })
    }
}

impl FromStr for Flavour {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Cloud, Self::Generic]
            .into_iter()
            .find(|flavour| flavour.to_string() == name)
            .ok_or("the flavours are cloud and generic")
    }
}

/// A kernel's packages, unpacked under `root` as they would be under `/`.
pub struct Unpacked {
    pub root: PathBuf,
    pub release: String,
}

impl Unpacked {
    pub fn headers(&self) -> PathBuf {
        (self.root).join(format!("usr/src/linux-headers-{}", self.release))
    }

    pub fn modules(&self) -> PathBuf {
        let [old, new] = ["lib", "usr/lib"].map(|lib| self.root.join(lib).join("modules"));
        if old.exists() { old } else { new }.join(&self.release)
    }

    pub fn image(&self) -> PathBuf {
        let in_boot = self.root.join(format!("boot/vmlinuz-{}", self.release));
        match in_boot.exists() {
            true => in_boot,
            false => self.modules().join("vmlinuz"),
        }
    }
}

/// `drivers` are paths among the kernel's modules, which are left uncompressed.
pub fn fetch(
    cache: &Cache,
    series: Series,
    flavour: Flavour,
    drivers: &[&str],
) -> Result<Unpacked, root::Error> {
    let (suite, version) = match series {
        Series::V6_1 => ("bookworm", ""),
        Series::V6_12 => ("bookworm", "-6.12"),
        Series::V6_12Trixie | Series::Latest => ("trixie", ""),
    };
    let ending = match flavour {
        Flavour::Cloud => "-cloud-amd64",
        Flavour::Generic => "-amd64",
    };
    let parts = ["headers", "image"].map(|part| format!("linux-{part}{version}{ending}"));
    let packages = Packages {
        what: format!("Debian's {series} kernel"),
        suite,
        has_backports: series == Series::Latest,
        names: parts.into_iter().chain(["pahole".into()]).collect(),
        tools: &["x86_64-linux-gnu-", "gcc-", "pahole"],
    };
    let unpacked = |root: &Path| {
        let headers = root::find(&root.join("usr/src"), "linux-headers-", ending)?;
        let name = headers.file_name().unwrap_or_default().to_string_lossy();
        Ok(Unpacked {
            root: root.to_owned(),
            release: name.trim_start_matches("linux-headers-").to_owned(),
        })
    };
    let dir = cache.path(format!("kernels/{series}-{flavour}"));
    let root = root::fetch(&dir, &packages, |root| finish(&unpacked(root)?, drivers))?;
    Ok(unpacked(&root)?)
}

fn finish(kernel: &Unpacked, drivers: &[&str]) -> Result<(), host::Error> {
    // Debian's Makefile finds itself and its sibling by way of /usr/src.
    let makefile = kernel.headers().join("Makefile");
    let text = fs::read_to_string(&makefile).cannot("read", &makefile)?;
    let here = "sources := $(realpath $(dir $(lastword $(MAKEFILE_LIST)))..)\n";
    let text = here.to_owned() + &text.replace("/usr/src", "$(sources)");
    fs::write(&makefile, text).cannot("write", &makefile)?;

    let modules = kernel.modules().join("kernel");
    let packed = drivers.iter().map(|it| modules.join(format!("{it}.xz")));
    for driver in packed.filter(|path| path.exists()) {
        let xz = host::require("xz", "xz-utils")?;
        host::run(Command::new(xz).arg("--decompress").arg(driver))?;
    }
    Ok(())
}
