//! Whether this machine can accelerate programs, and what to do if not.

use std::fs;

use nix::sys::utsname::uname;
use serde::Serialize;
use underpass_abi::{Device, Error};
use underpass_model::Costs;

const OLDEST: (u32, u32) = (6, 1);
/// The series whose Debian builds `make test-kernels` covers.
const TESTED: [(u32, u32); 3] = [(6, 1), (6, 12), (7, 3)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// Worth knowing; it does not stop acceleration.
    Note,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub finding: String,
    pub fix: Option<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub schema: u32,
    pub ready: bool,
    pub transition_ns: f64,
    pub checks: Vec<Check>,
}

fn check(name: &'static str, status: Status, finding: impl Into<String>) -> Check {
    Check {
        name,
        status,
        finding: finding.into(),
        fix: None,
    }
}

impl Check {
    fn fix(self, fix: &'static str) -> Self {
        Self {
            fix: Some(fix),
            ..self
        }
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

fn release() -> String {
    uname().map_or_else(
        |_| "unknown".into(),
        |names| names.release().to_string_lossy().into(),
    )
}

fn series(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|character: char| !character.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn objection_to(release: &str) -> Option<String> {
    let (major, minor) = OLDEST;
    (series(release) < Some(OLDEST)).then(|| {
        format!("the kernel {release:?} is not supported: the module needs Linux {major}.{minor} or later")
    })
}

/// `version` is what `uname -v` prints.
fn is_tested(release: &str, version: &str) -> bool {
    version.contains("Debian") && series(release).is_some_and(|it| TESTED.contains(&it))
}

pub(crate) fn kernel_objection() -> Option<String> {
    objection_to(&release())
}

fn kernel() -> Check {
    let release = release();
    match objection_to(&release) {
        Some(objection) => check("kernel", Status::Problem, objection)
            .fix("boot a later one, or try underpass in a guest with `underpass vm`"),
        None if is_tested(&release, &read("/proc/sys/kernel/version")) => check(
            "kernel",
            Status::Ok,
            format!("{release}, of a series that is tested"),
        ),
        None => check(
            "kernel",
            Status::Note,
            format!("{release}, which is expected to work but is not tested"),
        )
        .fix("run `underpass doctor --selftest`"),
    }
}

fn cpu(costs: &Costs) -> Check {
    if !is_x86_feature_detected!("bmi2") {
        check(
            "cpu",
            Status::Problem,
            "no BMI2, which the sandbox's masks need",
        )
        .fix("use Intel Haswell, AMD Zen 3 or later; in a guest, pass the host's CPU model through")
    } else if costs.slowdown > 2.0 {
        check(
            "cpu",
            Status::Note,
            "pext is slow on AMD before Zen 3, so hardly any path will pay",
        )
    } else {
        check("cpu", Status::Ok, "has BMI2")
    }
}

fn mitigations() -> Check {
    let flags = read("/proc/cpuinfo");
    if flags.split_whitespace().any(|flag| flag == "pti") {
        let finding = "page-table isolation is on: bypass gains most here, but translated code runs without it";
        check("mitigations", Status::Note, finding)
            .fix("accelerate only programs that you trust not to attack speculation")
    } else {
        check(
            "mitigations",
            Status::Ok,
            "page-table isolation is off, so transitions are cheap and gains are small",
        )
    }
}

/// A loaded module is past all of these but the first.
fn loading(loaded: bool) -> Check {
    let lockdown = read("/sys/kernel/security/lockdown");
    let locked = !lockdown.is_empty() && !lockdown.contains("[none]");
    let signed_only = locked || read("/sys/module/module/parameters/sig_enforce") == "Y";
    let status = if loaded {
        Status::Note
    } else {
        Status::Problem
    };
    if lockdown.contains("[confidentiality]") {
        let finding = "the kernel is locked down for confidentiality, which forbids traces";
        check("lockdown", Status::Problem, finding).fix("boot with `lockdown=integrity` instead")
    } else if signed_only && loaded {
        let finding = "the kernel loads only signed modules, so safe libraries are refused";
        check("lockdown", status, finding)
    } else if signed_only {
        check("lockdown", status, "the kernel loads only signed modules").fix(
            "if `modprobe underpass` says that the key was rejected, run \
             `mokutil --import /var/lib/dkms/mok.pub`, reboot, and choose Enroll MOK at the console",
        )
    } else if read("/proc/sys/kernel/modules_disabled") == "1" {
        check("lockdown", status, "kernel.modules_disabled is set")
            .fix("load the module earlier in the boot")
    } else if read("/proc/sys/kernel/ftrace_enabled") == "0" {
        check(
            "lockdown",
            status,
            "ftrace is off, so the module cannot hook system calls",
        )
        .fix("run `sysctl kernel.ftrace_enabled=1`")
    } else {
        check(
            "lockdown",
            Status::Ok,
            "nothing keeps an unsigned module from loading",
        )
    }
}

fn module() -> Check {
    match Device::open().and_then(|device| device.info()) {
        Ok(_) if underpass_abi::is_left_out("bypass") => {
            check("module", Status::Problem, "loaded without bypass")
                .fix("load it again, with bypass in its parameter `features`")
        }
        Ok(info) if info.off != 0 || underpass_abi::is_marked_off() => {
            check("module", Status::Problem, "loaded, but switched off").fix("run `underpass on`")
        }
        Ok(info) => {
            let (used, size) = (info.arena_used >> 10, info.arena_size >> 10);
            check(
                "module",
                Status::Ok,
                format!("loaded; traces use {used} of {size} KiB"),
            )
        }
        Err(Error::NoModule) => check("module", Status::Problem, "not loaded").fix(
            "install underpass-dkms and this kernel's headers, and run `modprobe underpass`; or try `underpass vm`",
        ),
        Err(other) => check("module", Status::Problem, other.to_string()),
    }
}

fn leases() -> Option<Check> {
    let finding = "fs.leases-enable is 0, so all code counts as generated, and few paths will pay";
    (read("/proc/sys/fs/leases-enable") == "0")
        .then(|| check("leases", Status::Note, finding).fix("run `sysctl fs.leases-enable=1`"))
}

fn transition(costs: &Costs) -> Check {
    let instructions = costs.break_even_ns() / costs.instruction_ns;
    let status = if instructions >= 1.0 {
        Status::Ok
    } else {
        Status::Note
    };
    let finding = format!(
        "{:.0} ns (measured); paths of up to {instructions:.0} instructions pay (modelled)",
        costs.transition_ns
    );
    check("transition", status, finding)
}

pub fn diagnose() -> Diagnosis {
    let costs = Costs::measure();
    let loaded = fs::exists("/sys/module/underpass").unwrap_or(false);
    let mut checks = vec![
        kernel(),
        cpu(&costs),
        mitigations(),
        loading(loaded),
        module(),
        transition(&costs),
    ];
    checks.extend(leases());
    Diagnosis {
        schema: 1,
        ready: checks.iter().all(|check| check.status != Status::Problem),
        transition_ns: costs.transition_ns,
        checks,
    }
}

#[cfg(test)]
mod tests {
    use super::{is_tested, objection_to};

    #[test]
    fn kernels_from_6_1_on_are_supported() {
        for release in [
            "6.1.0-59-cloud-amd64",
            "6.8.0-45-generic",
            "6.12-rc1",
            "10.0",
        ] {
            assert_eq!(objection_to(release), None);
        }
        for release in ["6.0.19", "5.15.0", "5.100", "7", ""] {
            assert!(objection_to(release).is_some(), "{release}");
        }
    }

    #[test]
    fn only_debians_builds_of_some_series_are_tested() {
        assert!(is_tested(
            "6.12.122+deb12-amd64",
            "#1 SMP Debian 6.12.122-1"
        ));
        assert!(!is_tested(
            "6.12.0-55.el10.x86_64",
            "#1 SMP PREEMPT_DYNAMIC"
        ));
        assert!(!is_tested("6.18.5+deb13-amd64", "#1 SMP Debian 6.18.5-1"));
    }
}
