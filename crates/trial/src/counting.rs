//! Measures what the module adds to a call that it only counts, so that this can be taken off again.

use std::thread;

use procfs::process::Process;
use underpass_abi::sys::*;
use underpass_abi::{Device, Error};
use underpass_model::null_call_ns;

const BATCHES: usize = 200;
const CALLS: u32 = 200;

/// Gives the calling thread a filter that allows every call. A failure only makes the figure rougher.
fn filter_calls() {
    let mut allow = libc::sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: libc::SECCOMP_RET_ALLOW,
    };
    let program = libc::sock_fprog {
        len: 1,
        filter: &raw mut allow,
    };
    // SAFETY: the kernel only reads the program, which outlives the call.
    unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            libc::SECCOMP_MODE_FILTER,
            &raw const program,
        )
    };
}

fn measure(is_filtered: bool) -> Result<f64, Error> {
    if is_filtered {
        filter_calls();
    }
    let native_ns = null_call_ns(BATCHES, CALLS);
    let device = Device::open()?;
    device.configure(up_config {
        version: UP_ABI_VERSION,
        window_calls: 1,
        hot_calls: 1,
        rest_ms: 1,
        max_rest_ms: 1,
        ..Default::default()
    })?;
    device.enrol()?;
    device.meter(UP_MODE_NATIVE)?;
    Ok((null_call_ns(BATCHES, CALLS) - native_ns).max(0.0))
}

/// What counting adds to a call of process `pid`. Under seccomp a call takes the kernel's slower way in
/// anyway, so counting it adds less.
pub fn counting_ns(pid: Option<u32>) -> Result<f64, Error> {
    let status = pid.and_then(|pid| Process::new(pid as i32).ok()?.status().ok());
    let is_filtered = status.is_some_and(|status| status.seccomp.unwrap_or(0) != 0);
    // A thread of its own, since a filter can never be taken off.
    let thread = thread::Builder::new().spawn(move || measure(is_filtered));
    let failure = Error::Request {
        action: "measure the cost of counting",
        errno: nix::errno::Errno::EAGAIN,
    };
    thread
        .ok()
        .and_then(|thread| thread.join().ok())
        .unwrap_or(Err(failure))
}
