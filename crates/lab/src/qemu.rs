//! QEMU's command line.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::debian::Series;
use crate::kernel::Kernel;
use crate::launch::{self, Boot, inherit};
use crate::machine::Machine;
use crate::{protocol, tsc};

/// A QEMU with no devices.
pub fn command(qemu: &Path, kernel_image: &Path) -> Command {
    let mut command = launch::command(qemu);
    command
        .args([
            "-nodefaults",
            "-no-user-config",
            "-no-reboot",
            "-display",
            "none",
        ])
        .arg("-kernel")
        .arg(kernel_image);
    command
}

/// The QEMU for `machine`. The files must stay open until it is spawned.
pub fn guest_command(machine: &Machine, boot: &Boot, console: &File, port: &File) -> Command {
    let mut command = command(boot.emulator, boot.kernel_image);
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
    // On a busy host an emulated guest may fail to time its counter, and then gives up the vDSO's
    // clock. So it is told the rate.
    let timing = match (machine.icount, kvm) {
        (true, _) => "tsc_early_khz=1000000 nokaslr norandmaps".to_owned(),
        (false, false) => format!("tsc_early_khz={}", tsc::frequency_khz()),
        (false, true) => String::new(),
    };
    launch::kernel_arguments(machine, &timing)
}
