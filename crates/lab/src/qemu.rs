//! QEMU's command line and lifetime.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{getpid, getppid};

use crate::debian::Series;
use crate::kernel::Kernel;
use crate::machine::Machine;
use crate::{guest, protocol, tsc};

pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Ends the guest at the kernel's first fault, while the log still ends with the cause.
const STOP_ON_FAULT: &str =
    "panic=-1 oops=panic panic_on_warn=1 softlockup_panic=1 sysctl.kernel.panic_on_rcu_stall=1";

/// A busy host stalls the guest, which these checks would take for broken timers.
const TRUST_TIMERS: &str = "no_timer_check tsc=reliable";

/// What a guest boots from.
pub struct Boot<'a> {
    pub qemu: &'a Path,
    pub kernel_image: &'a Path,
    pub initramfs: &'a File,
    pub disk: Option<&'a File>,
    pub memory_mib: u64,
    pub kvm: bool,
}

/// A QEMU with no devices, which the kernel kills when the thread that spawns it ends.
pub fn command(qemu: &Path, kernel_image: &Path) -> Command {
    let mut command = Command::new(qemu);
    command
        .args([
            "-nodefaults",
            "-no-user-config",
            "-no-reboot",
            "-display",
            "none",
        ])
        .arg("-kernel")
        .arg(kernel_image)
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    let parent = getpid();
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != parent {
                return Err(io::ErrorKind::Interrupted.into());
            }
            Ok(())
        });
    }
    command
}

/// The QEMU for `machine`. The files must stay open until it is spawned.
pub fn guest_command(machine: &Machine, boot: &Boot, console: &File, port: &File) -> Command {
    let mut command = command(boot.qemu, boot.kernel_image);
    let initramfs = inherit(&mut command, boot.initramfs);
    let console = inherit(&mut command, console);
    let port = inherit(&mut command, port);
    let accelerator = match (boot.kvm, emulates_in_parallel(machine)) {
        (true, _) => "kvm",
        (false, true) => "tcg,thread=multi",
        (false, false) => "tcg,thread=single",
    };
    command
        .args(["-accel", accelerator, "-cpu", &machine.cpu])
        .args([
            "-smp",
            &machine.cpus.to_string(),
            "-m",
            &boot.memory_mib.to_string(),
        ])
        .args([
            "-initrd",
            &initramfs,
            "-append",
            &kernel_arguments(machine, boot.kvm),
        ])
        .args(["-serial", &format!("file:{console}")])
        // Without ioeventfd, and into a file, a write completes within the guest instruction that
        // starts it. So no output is in flight at exit, and the host's timing cannot leak in.
        .args(["-device", "virtio-serial-pci,ioeventfd=off,max_ports=2"])
        .args(["-chardev", &format!("file,id=port,path={port}")])
        .args([
            "-device",
            &format!("virtserialport,chardev=port,name={}", protocol::PORT_NAME),
        ]);
    if let Some(disk) = boot.disk {
        let disk = inherit(&mut command, disk);
        let drive = format!("file={disk},id=disk,if=none,format=raw,cache=unsafe,file.locking=off");
        command.args(["-drive", &drive, "-device", "nvme,drive=disk,serial=lab"]);
    }
    if matches!(machine.kernel, Kernel::Tree(_)) {
        // The default chipset computes its interrupt routes in an ACPI loop, which takes a KASAN
        // kernel more than the 30 s that it allows. This one has a table.
        command.args(["-machine", "q35"]);
    }
    if machine.icount {
        command.args(["-icount", "shift=0,sleep=off", "-seed", "1"]);
        command.args(["-rtc", "base=2025-01-01T00:00:00,clock=vm"]);
    }
    command
}

/// Whether each emulated CPU gets a thread, rather than all taking turns in one.
///
/// With several threads, QEMU 7.2 can keep an `int3` that the kernel has placed while patching its
/// text and then taken away. Linux 6.12 reports that. Linux 6.1 tries the instruction again for ever,
/// and says nothing if interrupts are off.
fn emulates_in_parallel(machine: &Machine) -> bool {
    machine.cpus > 1 && !machine.icount && machine.kernel != Kernel::Debian(Series::V6_1)
}

fn kernel_arguments(machine: &Machine, kvm: bool) -> String {
    let pti = if machine.pti { "on" } else { "off" };
    // The serial port is slow, so the boot prints only warnings unless someone keeps the log.
    let level = if machine.console.is_some() { 7 } else { 5 };
    // On a busy host an emulated guest may fail to time its counter, and then gives up the vDSO's
    // clock. So it is told the rate.
    let timing = match (machine.icount, kvm) {
        (true, _) => "tsc_early_khz=1000000 nokaslr norandmaps".to_owned(),
        (false, false) => format!("tsc_early_khz={}", tsc::frequency_khz()),
        (false, true) => String::new(),
    };
    format!(
        "console=ttyS0 loglevel={level} printk.devkmsg=on cryptomgr.notests {STOP_ON_FAULT} \
         {TRUST_TIMERS} pti={pti} {timing} rdinit={} {} -- {}",
        protocol::EXECUTABLE,
        machine.append,
        guest::SUBCOMMAND,
    )
}

/// Passes `file` on to `command`, and returns the path under which it can be opened there.
fn inherit(command: &mut Command, file: &File) -> String {
    let fd = file.as_raw_fd();
    // SAFETY: the closure makes one system call, on a descriptor that is open until the spawn.
    unsafe {
        command.pre_exec(move || {
            fcntl(
                BorrowedFd::borrow_raw(fd),
                FcntlArg::F_SETFD(FdFlag::empty()),
            )?;
            Ok(())
        });
    }
    format!("/proc/self/fd/{fd}")
}

/// Waits for `child`. Gives `None` if it had to be killed, at `limit` or on `cancel`.
pub fn wait(
    mut child: Child,
    limit: Duration,
    cancel: &AtomicBool,
) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit && !cancel.load(Ordering::Relaxed) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        thread::sleep(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait().map(|_| None)
}
