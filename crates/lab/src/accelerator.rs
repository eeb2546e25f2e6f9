//! Decides whether KVM works here. In some sandboxes `/dev/kvm` opens and then hangs the guest.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::cache::Cache;
use crate::{launch, qemu};

const PROBE_LIMIT: Duration = Duration::from_secs(5);

pub fn kvm_works(cache: &Cache, qemu: &Path, kernel_image: &Path) -> bool {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    if !has_virtualization(&cpuinfo) || File::options().write(true).open("/dev/kvm").is_err() {
        return false;
    }
    // The verdict holds until the host restarts.
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let record = cache.path("kvm");
    let verdict = fs::read_to_string(&record).ok();
    verdict
        .and_then(|text| text.strip_prefix(&boot)?.parse().ok())
        .unwrap_or_else(|| {
            let works = probe(qemu, kernel_image);
            // Without the record the next run merely probes again.
            let _ = fs::write(&record, format!("{boot}{works}"));
            works
        })
}

fn has_virtualization(cpuinfo: &str) -> bool {
    let lines = cpuinfo.lines().filter(|line| line.starts_with("flags"));
    lines
        .flat_map(str::split_whitespace)
        .any(|flag| matches!(flag, "vmx" | "svm"))
}

/// Boots a kernel with no root file system. If it runs at all, it soon panics and QEMU exits.
fn probe(qemu: &Path, kernel_image: &Path) -> bool {
    let mut command = qemu::command(qemu, kernel_image);
    command
        .args([
            "-accel", "kvm", "-cpu", "max", "-m", "256", "-append", "panic=-1",
        ])
        .stderr(Stdio::null());
    command.spawn().is_ok_and(|child| {
        let end = launch::wait(child, PROBE_LIMIT, &AtomicBool::new(false));
        matches!(end, Ok(Some(status)) if status.success())
    })
}

#[cfg(test)]
mod tests {
    use super::has_virtualization;

    #[test]
    fn only_the_whole_flag_counts() {
        assert!(has_virtualization("model\t: 1\nflags\t\t: fpu svm sse\n"));
        assert!(!has_virtualization(
            "model name\t: vmx\nflags\t\t: fpu svm_lock\n"
        ));
    }
}
