//! Composes the guest's initramfs.

mod cpio;
mod error;
mod import;
mod needs;
mod tree;

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use self::error::Error;
use self::import::Importer;
use self::tree::Tree;
use crate::host::{self, Context};
use crate::protocol::{self, Job};

const ETC: [(&str, &str); 3] = [
    (
        "/etc/passwd",
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/sh\n",
    ),
    (
        "/etc/group",
        "root:x:0:\nnogroup:x:65534:\nnobody:x:65534:\n",
    ),
    ("/etc/hosts", "127.0.0.1 localhost lab\n::1 localhost\n"),
];

/// Busybox prefers its own applets to the PATH when it starts a program. So the applets whose job
/// is to start programs give way to the host's versions.
const LAUNCHERS: [&str; 10] = [
    "chroot", "env", "ionice", "nsenter", "setpriv", "setsid", "taskset", "timeout", "unshare",
    "xargs",
];

/// The guest's first process hands over to this program, which has to be beside the executable.
const LAB: &str = "underpass-lab";
/// The programs beside the executable that the guest gets too. All but the first may be missing.
const COMPANIONS: [&str; 4] = [LAB, "anycall-du", "anycall-find", "anycall-magic"];

pub struct Image {
    tree: Tree,
    directory: PathBuf,
}

impl Image {
    /// Gathers all the files that do not depend on the kernel.
    pub fn new(executable: &Path, wanted: &[PathBuf]) -> Result<Self, Error> {
        let busybox = host::require("busybox", "busybox-static")?;
        let mut tree = skeleton()?;
        let bytes = fs::read(executable).cannot("read", executable)?;
        tree.add_bytes(protocol::EXECUTABLE, bytes, 0o755);
        let origin = fs::read_link(executable).unwrap_or_else(|_| executable.to_owned());
        for name in COMPANIONS {
            let path = origin.with_file_name(name);
            let bytes = match fs::read(&path) {
                Err(_) if name != LAB => continue,
                bytes => bytes.cannot("find", &path)?,
            };
            let path = Path::new(protocol::EXECUTABLE).with_file_name(name);
            tree.add_bytes(path, bytes, 0o755);
        }

        let mut importer = Importer::new(&mut tree);
        importer.add_libraries_of(executable);
        for path in COMPANIONS.map(|name| origin.with_file_name(name)) {
            importer.add_libraries_of(&path);
        }
        importer.add_program(&busybox)?;
        importer.add_program(Path::new("/bin/sh"))?;
        for launcher in LAUNCHERS.iter().filter_map(host::find) {
            importer.add_program(&launcher)?;
        }
        for path in wanted {
            importer.add_wanted(path)?;
        }
        importer.finish()?;

        for applet in host::run(Command::new(&busybox).arg("--list"))?.lines() {
            if import::find_in_guest(&tree, applet).is_none() {
                tree.add_link(Path::new("/bin").join(applet), &busybox);
            }
        }

        let directory = env::current_dir()
            .ok()
            .filter(|dir| !import::is_virtual(dir) && tree.mirror(dir).is_ok())
            .unwrap_or_else(|| "/".into());
        Ok(Self { tree, directory })
    }

    pub fn add_job(
        &mut self,
        command: Vec<OsString>,
        channel_drivers: Option<&[PathBuf]>,
        module: &Path,
        load_module: bool,
    ) -> Result<(), Error> {
        let mut job = Job {
            command,
            directory: self.directory.clone().into(),
            channel_drivers: Vec::new(),
            is_serial: channel_drivers.is_none(),
            load_module,
        };
        for driver in channel_drivers.unwrap_or_default() {
            let path = Path::new("/lib/modules").join(driver.file_name().unwrap_or_default());
            self.tree
                .add_bytes(&path, fs::read(driver).cannot("read", driver)?, 0o644);
            job.channel_drivers.push(path);
        }
        let module = fs::read(module).cannot("read", module)?;
        self.tree.add_bytes(protocol::MODULE_FILE, module, 0o644);
        let job = serde_json::to_vec(&job).cannot("write", protocol::JOB_FILE)?;
        self.tree.add_bytes(protocol::JOB_FILE, job, 0o600);
        Ok(())
    }

    pub fn footprint_mib(&self) -> u64 {
        self.tree.footprint().div_ceil(1 << 20)
    }

    /// Writes the archive to a file that has no name, so that nothing is left behind.
    pub fn pack(&self) -> Result<File, Error> {
        let file = tempfile::tempfile().cannot("create a file in", env::temp_dir())?;
        self.tree.write_archive(&mut BufWriter::new(&file))?;
        Ok(file)
    }
}

fn skeleton() -> Result<Tree, host::Error> {
    let mut tree = Tree::default();
    // Whether these are links into /usr must match the host, whose paths the guest shares. The
    // loader's cache lets it find libraries outside the default folders.
    for path in ["/bin", "/sbin", "/lib", "/etc/ld.so.cache"].map(Path::new) {
        if path.exists() {
            tree.mirror(path).cannot("copy", path)?;
        }
    }
    for path in ["/dev", "/mnt", "/proc", "/root", "/run", "/sys", "/var/log"] {
        tree.add_directory(path, 0o755);
    }
    for path in ["/tmp", "/var/tmp"] {
        tree.add_directory(path, 0o1777);
    }
    tree.add_link("/var/run", "/run");
    for (path, text) in ETC {
        tree.add_bytes(path, text, 0o644);
    }
    Ok(tree)
}
