//! Boots a guest in Bochs, which is slow but has IBT, AVX-512, SIMD exceptions and LASS.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::cache::Cache;
use crate::host::{self, Context};
use crate::launch::{self, Boot};
use crate::machine::Machine;
use crate::root::{self, Packages};

/// This model has IBT and AVX-512. `arrow_lake` has IBT and LASS.
const DEFAULT_CPU: &str = "tigerlake";
/// The guest's clock advances by its instructions alone, at this rate. A higher one makes each sleep,
/// and each byte of output, take longer.
const INSTRUCTIONS_PER_SECOND: u64 = 100_000_000;
/// Bochs can only stop at a triple fault, and a guest that waits with `tpause` never goes on.
const ARGUMENTS: &str = "reboot=triple clearcpuid=waitpkg";
const DISC: &str = "disc.iso";

/// Fetches Debian 13's Bochs, since a guest in Debian 12's has no AVX.
pub fn fetch(cache: &Cache) -> Result<PathBuf, root::Error> {
    let names = [
        "bochs",
        "bochs-term",
        "bochsbios",
        "vgabios",
        "ncurses-base",
    ];
    let names = names
        .iter()
        .chain(&["isolinux", "syslinux-common", "xorriso"]);
    let packages = Packages {
        what: "Bochs".into(),
        suite: "trixie",
        has_backports: false,
        names: names.map(ToString::to_string).collect(),
        tools: &["bochs-bin", "xorriso"],
    };
    root::fetch(&cache.path("bochs"), &packages, |_| Ok(()))
}

fn make_disc(machine: &Machine, boot: &Boot, folder: &Path) -> Result<(), host::Error> {
    let (root, files) = (boot.emulator, folder.join("files"));
    let arguments = launch::kernel_arguments(machine, ARGUMENTS);
    let menu = format!("default lab\nlabel lab\nlinux kernel\nappend initrd=files {arguments}\n");
    let fill = || {
        fs::create_dir(&files)?;
        for loader in ["ISOLINUX/isolinux.bin", "syslinux/modules/bios/ldlinux.c32"] {
            let from = root.join("usr/lib").join(loader);
            fs::copy(&from, files.join(from.file_name().unwrap_or_default()))?;
        }
        fs::copy(boot.kernel_image, files.join("kernel"))?;
        fs::copy(launch::path_of(boot.initramfs), files.join("files"))?;
        fs::write(files.join("isolinux.cfg"), menu)
    };
    fill().cannot("fill", &files)?;
    let mut xorriso = Command::new(root::tools(root).join("xorriso"));
    xorriso.args([
        "-as",
        "mkisofs",
        "-quiet",
        "-b",
        "isolinux.bin",
        "-no-emul-boot",
    ]);
    xorriso.args(["-boot-load-size", "4", "-boot-info-table", "-o"]);
    host::run(xorriso.arg(folder.join(DISC)).arg(&files)).map(drop)
}

/// The folder and the files must stay until Bochs has ended.
pub fn guest_command(
    machine: &Machine,
    boot: &Boot,
    console: &File,
    port: &File,
) -> Result<(Command, TempDir), host::Error> {
    let folder = TempDir::with_prefix("underpass-bochs.").cannot("write to", env::temp_dir())?;
    make_disc(machine, boot, folder.path())?;
    let (root, memory_mib, cpus) = (boot.emulator, boot.memory_mib, machine.cpus);
    let mut command = launch::command(&root::tools(root).join("bochs-bin"));
    let console = launch::inherit(&mut command, console);
    let port = launch::inherit(&mut command, port);
    let model = match machine.cpu.as_str() {
        Machine::DEFAULT_CPU => DEFAULT_CPU,
        model => model,
    };
    let settings = format!(
        "memory: guest={memory_mib}, host={}
         cpu: model={model}, count={cpus}, ips={INSTRUCTIONS_PER_SECOND}, reset_on_triple_fault=0
         romimage: file=$BXSHARE/bochs/BIOS-bochs-latest, options=fastboot
         vgaromimage: file=$BXSHARE/vgabios/vgabios.bin
         display_library: term
         vga: update_freq=1, realtime=0
         speaker: enabled=0
         sound: driver=dummy
         clock: sync=none, time0=utc
         ata0-master: type=cdrom, path={DISC}, status=inserted
         boot: cdrom
         com1: enabled=1, mode=file, dev={console}
         com2: enabled=1, mode=file, dev={port}
         panic: action=fatal
         error: action=ignore
         info: action=ignore\n",
        memory_mib.min(2048),
    );
    let file = folder.path().join("settings");
    fs::write(&file, settings).cannot("write", &file)?;
    let plugins = root.join("usr/lib/x86_64-linux-gnu/bochs/plugins");
    command
        .args(["-q", "-f", "settings"])
        .current_dir(&folder)
        .env("LTDL_LIBRARY_PATH", plugins)
        .env("BXSHARE", root.join("usr/share"))
        .env("TERMINFO", root.join("usr/share/terminfo"))
        .env("TERM", "vt100");
    Ok((command, folder))
}
