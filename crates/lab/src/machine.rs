//! A guest's description.

use std::path::PathBuf;
use std::time::Duration;

use crate::debian::{Flavour, Series};
use crate::kernel::Kernel;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emulator {
    #[default]
    Qemu,
    /// It has IBT, AVX-512, SIMD exceptions and LASS, and takes about a minute to boot.
    Bochs,
}

/// A guest. Each run boots it afresh.
#[derive(Clone, Debug)]
pub struct Machine {
    /// The `underpass` executable, which is also the guest's first process.
    pub executable: PathBuf,
    pub kernel: Kernel,
    /// For one of Debian's kernels.
    pub flavour: Flavour,
    pub emulator: Emulator,
    /// Page-table isolation.
    pub pti: bool,
    pub cpus: u32,
    /// QEMU's `-cpu` argument, or a model of Bochs.
    pub cpu: String,
    /// By default, 1 GiB more than the files need.
    pub memory_mib: Option<u64>,
    /// Host time from QEMU's start. Fetching and building do not count.
    pub timeout: Duration,
    /// Files, folders and programs to copy in, with their libraries.
    pub with: Vec<PathBuf>,
    /// The size of an empty NVMe disk, `/dev/nvme0n1`, whose contents end with the guest.
    pub nvme_mib: Option<u32>,
    /// Makes the run repeatable, with 1 ns of guest time to each instruction.
    pub icount: bool,
    /// Uses the QEMU that has `JMPS` and `RETS`, which `make isa` leaves in the cache.
    pub isa: bool,
    /// Either way the module is in the guest, as `/lib/modules/underpass.ko`.
    pub load_module: bool,
    /// Added to the kernel's command line.
    pub append: String,
    /// Where to save the kernel log.
    pub console: Option<PathBuf>,
}

impl Machine {
    pub const DEFAULT_CPU: &str = "max";
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    pub fn new(executable: impl Into<PathBuf>) -> Self {
        Self {
            executable: executable.into(),
            kernel: Kernel::Debian(Series::default()),
            flavour: Flavour::default(),
            emulator: Emulator::default(),
            pti: true,
            cpus: 1,
            cpu: Self::DEFAULT_CPU.to_owned(),
            memory_mib: None,
            timeout: Self::DEFAULT_TIMEOUT,
            with: Vec::new(),
            nvme_mib: None,
            icount: false,
            isa: false,
            load_module: true,
            append: String::new(),
            console: None,
        }
    }
}
