//! Where a guest kernel's image, headers and drivers are.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::cache::{self, Cache};
use crate::debian::{self, Flavour, Series};
use crate::host::{self, Context};
use crate::root;

/// What the channel to the host needs, in the order of loading. A kernel may have them built in.
const CHANNEL_DRIVERS: [&str; 6] = [
    "drivers/virtio/virtio_ring.ko",
    "drivers/virtio/virtio.ko",
    "drivers/virtio/virtio_pci_legacy_dev.ko",
    "drivers/virtio/virtio_pci_modern_dev.ko",
    "drivers/virtio/virtio_pci.ko",
    "drivers/char/virtio_console.ko",
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}; --kernel-dir needs a kernel tree in which `make bzImage modules` has run")]
    NotBuilt(#[from] host::Error),
    #[error(transparent)]
    Debian(#[from] root::Error),
}

/// The kernel that a guest boots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kernel {
    Debian(Series),
    /// A tree in which `make bzImage modules` has run.
    Tree(PathBuf),
}

pub struct Files {
    pub release: String,
    /// Differs between any two kernels that cannot share a module.
    pub id: String,
    pub image: PathBuf,
    /// What `make -C` takes to build a module.
    pub build: PathBuf,
    /// The folder of the kernel's compiler, unless it was built with the host's.
    pub tools: Option<PathBuf>,
    pub channel_drivers: Vec<PathBuf>,
}

impl Kernel {
    pub(crate) fn files(&self, cache: &Cache, flavour: Flavour) -> Result<Files, Error> {
        match self {
            Self::Debian(series) => Ok(debian_files(debian::fetch(
                cache,
                *series,
                flavour,
                &CHANNEL_DRIVERS,
            )?)),
            Self::Tree(dir) => Ok(tree_files(dir)?),
        }
    }
}

fn debian_files(kernel: debian::Unpacked) -> Files {
    Files {
        image: kernel.image(),
        build: kernel.headers(),
        tools: Some(root::tools(&kernel.root)),
        channel_drivers: channel_drivers(&kernel.modules().join("kernel")),
        id: kernel.release.clone(),
        release: kernel.release,
    }
}

fn tree_files(dir: &Path) -> Result<Files, host::Error> {
    let dir = dir.canonicalize().cannot("find", dir)?;
    let image = dir.join("arch/x86/boot/bzImage");
    let built = image.metadata().cannot("find", &image)?.mtime();
    let marker = dir.join("include/config/kernel.release");
    let release = fs::read_to_string(&marker).cannot("read", &marker)?;
    let release = release.trim().to_owned();
    let key = cache::key([dir.as_os_str().as_bytes(), &built.to_le_bytes()]);
    Ok(Files {
        id: format!("{release}-{key}"),
        release,
        image,
        channel_drivers: channel_drivers(&dir),
        build: dir,
        tools: None,
    })
}

fn channel_drivers(dir: &Path) -> Vec<PathBuf> {
    let paths = CHANNEL_DRIVERS.iter().map(|name| dir.join(name));
    paths.filter(|path| path.exists()).collect()
}
