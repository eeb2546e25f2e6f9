//! The steps from a guest's description to a finished command.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::cache::{self, Cache};
use crate::debian::Flavour;
use crate::host::Context;
use crate::image::{self, Image};
use crate::launch::Boot;
use crate::machine::{Emulator, Machine};
use crate::protocol::Status;
use crate::{accelerator, bochs, host, kernel, module, root, session};

const MAX_CPUS: u32 = 255;
/// Memory beside the files: what a guest gets by default, and the least that it boots with.
const DEFAULT_SPARE_MIB: u64 = 1024;
const MIN_SPARE_MIB: u64 = 128;
/// The archive and the unpacked files are in memory at once, and the files may fill only half of
/// what the archive leaves.
const MEMORY_PER_FILE_BYTE: u64 = 3;

/// A failure of the lab or of the guest's kernel, as opposed to one of the command.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a guest has from 1 to {MAX_CPUS} CPUs, not {0}")]
    Cpus(u32),
    #[error(
        "{given} MiB is too little for the kernel and the files; give --memory {needed} or more"
    )]
    Memory { given: u64, needed: u64 },
    #[error("the QEMU with JMPS and RETS is not built; run `make isa` in underpass's source")]
    NoIsa,
    #[error("{0} needs QEMU")]
    NeedsQemu(&'static str),
    #[error("a disk needs the cloud flavour, which has the drivers built in")]
    NeedsCloud,
    #[error(transparent)]
    Root(#[from] root::Error),
    #[error(transparent)]
    Host(#[from] host::Error),
    #[error(transparent)]
    Cache(#[from] cache::Error),
    #[error(transparent)]
    Kernel(#[from] kernel::Error),
    #[error(transparent)]
    Module(#[from] module::Error),
    #[error(transparent)]
    Image(#[from] image::Error),
    #[error(transparent)]
    Session(#[from] session::Error),
}

impl Error {
    /// Whether the guest was stopped because the reader of its output went away.
    pub fn is_broken_pipe(&self) -> bool {
        matches!(self, Self::Session(session::Error::Relay(error))
            if error.kind() == io::ErrorKind::BrokenPipe)
    }
}

/// What a command printed, and how it ended.
#[derive(Clone, Debug)]
pub struct Output {
    pub status: Status,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Machine {
    /// Fetches the kernel and builds the module, unless they are cached. Returns the module's path.
    pub fn prepare(&self) -> Result<PathBuf, Error> {
        let cache = Cache::open()?;
        Ok(module::build(
            &cache,
            &self.kernel.files(&cache, self.flavour)?,
            self.isa,
        )?)
    }

    /// Whether the guest runs on the real CPU, so that its clock tells how fast it is.
    pub fn uses_kvm(&self) -> Result<bool, Error> {
        if self.emulator == Emulator::Bochs {
            return Ok(false);
        }
        let qemu = self.qemu()?;
        let cache = Cache::open()?;
        let kernel = self.kernel.files(&cache, self.flavour)?;
        Ok(!self.icount && !self.isa && accelerator::kvm_works(&cache, &qemu, &kernel.image))
    }

    /// Boots the guest and runs `command` in it as root, passing its output on as it comes.
    pub fn run(
        &self,
        command: &[impl AsRef<OsStr>],
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<Status, Error> {
        // Whatever can be refused quickly comes before the download and the build.
        self.check()?;
        let qemu = (self.emulator == Emulator::Qemu).then(|| self.qemu());
        let qemu = qemu.transpose()?;
        let mut image = Image::new(&self.executable, &self.with)?;
        let memory_mib = self.memory_for(&image)?;

        let cache = Cache::open()?;
        let kernel = self.kernel.files(&cache, self.flavour)?;
        let module = module::build(&cache, &kernel, self.isa)?;
        let command = command
            .iter()
            .map(|word| word.as_ref().to_owned())
            .collect();
        let drivers = qemu.is_some().then_some(&kernel.channel_drivers[..]);
        image.add_job(command, drivers, &module, self.load_module)?;
        let emulator = qemu.map_or_else(|| bochs::fetch(&cache), Ok)?;
        let disk = self.nvme_mib.map(empty_disk).transpose()?;
        let boot = Boot {
            emulator: &emulator,
            kernel_image: &kernel.image,
            initramfs: &image.pack()?,
            disk: disk.as_ref(),
            memory_mib,
            kvm: self.uses_kvm()?,
        };
        Ok(session::run(self, &boot, stdout, stderr)?)
    }

    /// Like [`run`](Self::run), but collects the output.
    pub fn output(&self, command: &[impl AsRef<OsStr>]) -> Result<Output, Error> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = self.run(command, &mut stdout, &mut stderr)?;
        Ok(Output {
            status,
            stdout,
            stderr,
        })
    }

    /// The emulator that the guest needs.
    pub fn qemu(&self) -> Result<PathBuf, Error> {
        if !self.isa {
            return Ok(host::require("qemu-system-x86_64", "qemu-system-x86")?);
        }
        let qemu = Cache::open()?.path("isa-qemu/qemu-system-x86_64");
        host::is_program(&qemu).then_some(qemu).ok_or(Error::NoIsa)
    }

    fn check(&self) -> Result<(), Error> {
        let of_qemu = [
            (self.icount, "counting instructions"),
            (self.isa, "JMPS"),
            (self.nvme_mib.is_some(), "a disk"),
        ];
        match of_qemu.into_iter().find(|&(is_wanted, _)| is_wanted) {
            _ if !(1..=MAX_CPUS).contains(&self.cpus) => Err(Error::Cpus(self.cpus)),
            Some((_, what)) if self.emulator != Emulator::Qemu => Err(Error::NeedsQemu(what)),
            _ if self.nvme_mib.is_some() && self.flavour != Flavour::Cloud => {
                Err(Error::NeedsCloud)
            }
            _ => Ok(()),
        }
    }

    fn memory_for(&self, image: &Image) -> Result<u64, Error> {
        let files = MEMORY_PER_FILE_BYTE * image.footprint_mib();
        let needed = files + MIN_SPARE_MIB;
        match self.memory_mib {
            None => Ok((files + DEFAULT_SPARE_MIB).next_multiple_of(128)),
            Some(given) if given < needed => Err(Error::Memory { given, needed }),
            Some(given) => Ok(given),
        }
    }
}

fn empty_disk(mib: u32) -> Result<File, host::Error> {
    tempfile::tempfile()
        .and_then(|file| file.set_len(u64::from(mib) << 20).map(|()| file))
        .cannot("create a disk in", env::temp_dir())
}
