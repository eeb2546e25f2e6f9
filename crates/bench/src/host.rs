//! What the machine that `bench` was started on is, and what it can do.

use std::path::Path;

use nix::sys::utsname::uname;
use procfs::{CpuInfo, Current};

const DEVICE: &str = "/dev/underpass";

pub struct Host {
    pub cpu: String,
    pub kernel: String,
    /// Page-table isolation.
    pub isolated: bool,
    pub has_module: bool,
    /// QEMU emulates this CPU, so its clock says nothing about speed.
    pub emulated: bool,
}

impl Host {
    pub fn inspect() -> Self {
        let info = CpuInfo::current().ok();
        let flags = info.as_ref().and_then(|info| info.flags(0));
        let cpu = info.as_ref().and_then(|info| info.model_name(0));
        Self {
            cpu: cpu.unwrap_or("unknown").to_owned(),
            kernel: uname().map_or_else(
                |_| "unknown".into(),
                |name| name.release().display().to_string(),
            ),
            isolated: flags.is_some_and(|flags| flags.contains(&"pti")),
            has_module: Path::new(DEVICE).exists(),
            emulated: underpass_model::is_emulated(),
        }
    }
}
