//! The machines that tests boot.

use std::process::Command;
use std::{env, fmt};

use super::UNDERPASS;

/// Names a built kernel tree, to boot in place of Debian's kernels.
const KERNEL_DIR: &str = "UNDERPASS_TEST_KERNEL_DIR";
/// Options of `underpass vm` that choose another of Debian's kernels, or Bochs, for all tests.
const MACHINE: &str = "UNDERPASS_TEST_MACHINE";
/// Says that the QEMU with JMPS and RETS is built and current.
const ISA: &str = "UNDERPASS_TEST_ISA";
/// Added to every guest's kernel command line.
const APPEND: &str = "UNDERPASS_TEST_APPEND";
/// Tests change their own code through /proc/self/mem, which Debian's newest kernel forbids.
const WRITABLE_CODE: &str = " proc_mem.force_override=always";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guest {
    pub kernel: &'static str,
    pub pti: bool,
    pub cpus: u32,
    /// An Intel CPU with 4-level paging, instead of QEMU's own: an AMD one with 5-level paging.
    /// The module runs x87 code only on the former.
    pub intel: bool,
    pub icount: bool,
    /// What its tests count has to hold on every one of Debian's kernels.
    pub counts_anywhere: bool,
    pub isa: bool,
    pub module: bool,
    pub needs_debug_kernel: bool,
    /// It has a small, empty /dev/nvme0n1.
    pub disk: bool,
    /// The kernel may be preempted anywhere, unless `make test-debug` chooses the model.
    pub preempt: bool,
    /// Every task has an audit context, the kernel's own threads too.
    pub audit: bool,
}

impl Guest {
    /// The quickest to emulate. Other guests are best described by how they differ from it.
    pub const NEW: Self = Self {
        kernel: "6.12",
        pti: false,
        cpus: 1,
        intel: false,
        icount: false,
        counts_anywhere: false,
        isa: false,
        module: true,
        needs_debug_kernel: false,
        disk: false,
        preempt: false,
        audit: false,
    };
    pub const OLD: Self = Self {
        kernel: "6.1",
        intel: true,
        ..Self::NEW
    };
    pub const LATEST: Self = Self {
        kernel: "latest",
        ..Self::NEW_SMP
    };
    pub const NEW_SMP: Self = Self {
        cpus: 2,
        intel: true,
        ..Self::NEW
    };
    pub const OLD_SMP: Self = Self {
        cpus: 2,
        intel: false,
        ..Self::OLD
    };

    pub const fn with_pti(self) -> Self {
        Self { pti: true, ..self }
    }

    pub const fn with_icount(self) -> Self {
        Self {
            icount: true,
            ..self
        }
    }

    pub const fn with_icount_anywhere(self) -> Self {
        Self {
            counts_anywhere: true,
            ..self.with_icount()
        }
    }

    pub const fn with_isa(self) -> Self {
        Self { isa: true, ..self }
    }

    pub const fn with_disk(self) -> Self {
        Self { disk: true, ..self }
    }

    pub const fn with_preemption(self) -> Self {
        Self {
            preempt: true,
            ..self
        }
    }

    pub const fn without_module(self) -> Self {
        Self {
            module: false,
            ..self
        }
    }

    pub const fn with_debug_kernel(self) -> Self {
        Self {
            needs_debug_kernel: true,
            ..self
        }
    }

    pub fn boots_debian() -> bool {
        env::var_os(KERNEL_DIR).is_none()
    }

    pub fn is_bochs() -> bool {
        env::var(MACHINE).is_ok_and(|options| options.contains("bochs"))
    }

    /// The guests for a case. Another kernel replaces all of Debian's, so the first is then enough.
    /// Bochs runs its CPUs in turn, so it takes the first with only one, if there is such.
    pub fn chosen(guests: &[Self]) -> &[Self] {
        let is_quick = |guest: &Self| guest.cpus == 1 && Self::is_bochs();
        let first = guests.iter().position(is_quick).unwrap_or(0);
        match Self::boots_debian() && env::var_os(MACHINE).is_none() {
            true => guests,
            false => &guests[first..guests.len().min(first + 1)],
        }
    }

    /// Why this guest's tests cannot run, if they cannot.
    pub fn skip_reason(self) -> Option<&'static str> {
        if self.isa && env::var_os(ISA).is_none() {
            return Some("needs the QEMU of `make test-isa`");
        }
        if self.needs_debug_kernel && Self::boots_debian() {
            return Some("needs the kernel of `make test-debug`");
        }
        let machine = env::var(MACHINE).ok();
        let has_no_disk = |options: &String| options.contains("generic") || Self::is_bochs();
        if self.disk && machine.as_ref().is_some_and(has_no_disk) {
            return Some("needs a disk");
        }
        let is_other_kernel = machine.is_some() && (!self.counts_anywhere || Self::is_bochs());
        (self.icount && (!Self::boots_debian() || is_other_kernel))
            .then_some("instruction counts hold only for Debian 12's kernels")
    }

    /// `underpass vm` with this guest's options. The caller adds `--with`, `--` and the command.
    pub fn command(self) -> Command {
        let mut command = Command::new(UNDERPASS);
        command.arg("vm");
        match (env::var_os(KERNEL_DIR), env::var(MACHINE)) {
            (Some(dir), _) => command.arg("--kernel-dir").arg(dir),
            (None, Ok(options)) => command.args(options.split_whitespace()),
            (None, Err(_)) => command.args(["--kernel", self.kernel]),
        };
        let preempt = self.preempt.then(|| "preempt=full".into());
        let mut append = env::var(APPEND).ok().or(preempt).unwrap_or_default();
        append += WRITABLE_CODE;
        append += if self.audit { " audit=1" } else { "" };
        command.arg("--append").arg(append);
        command.args(["--pti", if self.pti { "on" } else { "off" }]);
        command.args(["--cpus", &self.cpus.to_string()]);
        if self.intel && !Self::is_bochs() {
            command.args(["--cpu", "max,vendor=GenuineIntel,la57=off"]);
        }
        if self.disk {
            command.args(["--nvme", "16"]);
        }
        command.args(self.icount.then_some("--icount"));
        command.args(self.isa.then_some("--isa"));
        command.args((!self.module).then_some("--no-module"));
        command
    }
}

impl fmt::Display for Guest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let traits = [
            (self.pti, "-pti"),
            (self.cpus > 1, "-smp"),
            (self.intel, "-intel"),
            (self.preempt, "-preempt"),
            (self.audit, "-audit"),
            (self.icount, "-icount"),
            (self.isa, "-isa"),
            (!self.module, "-nomodule"),
            (self.needs_debug_kernel, "-debug"),
        ];
        f.write_str(self.kernel)?;
        traits
            .iter()
            .filter(|(has, _)| *has)
            .try_for_each(|(_, name)| f.write_str(name))
    }
}
