//! Turns a bare initramfs into a system that ordinary programs expect.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::errno::Errno;
use nix::kmod::{ModuleInitFlags, finit_module};
use nix::mount::{MsFlags, mount};
use nix::sys::termios::{self, BaudRate, SetArg};

use super::error::{Error, cannot};
use crate::protocol::{self, Job};

const MOUNTS: [(&str, &str); 8] = [
    ("proc", "/proc"),
    ("sysfs", "/sys"),
    ("devtmpfs", "/dev"),
    ("devpts", "/dev/pts"),
    ("tmpfs", "/dev/shm"),
    ("cgroup2", "/sys/fs/cgroup"),
    ("debugfs", "/sys/kernel/debug"),
    ("tracefs", "/sys/kernel/tracing"),
];

const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];

const PORT_WAIT: Duration = Duration::from_secs(30);

pub fn mount_all() -> Result<(), Error> {
    for (kind, target) in MOUNTS {
        // Nothing can be created in sysfs; the mount says whether the folder is there.
        let _ = fs::create_dir(target);
        match mount(
            Some(kind),
            target,
            Some(kind),
            MsFlags::empty(),
            None::<&str>,
        ) {
            // A self-built kernel may lack the optional ones.
            Err(Errno::ENODEV | Errno::ENOENT) if target.starts_with("/sys/") => {}
            result => result.map_err(cannot(format!("mount {target}")))?,
        }
    }
    for (link, target) in DEVICE_LINKS {
        symlink(target, link).map_err(cannot(format!("create {link}")))?;
    }
    Ok(())
}

pub fn load_module(path: &Path) -> Result<(), Error> {
    File::open(path)
        .and_then(|file| Ok(finit_module(file, c"", ModuleInitFlags::empty())?))
        .map_err(cannot(format!("load {}", path.display())))
}

/// Waits for the port, which the driver announces some time after it has loaded.
pub fn open_port() -> Result<File, Error> {
    let deadline = Instant::now() + PORT_WAIT;
    loop {
        match find_port().and_then(|device| File::options().write(true).open(device)) {
            Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
            result => return result.map_err(cannot("open the virtio console port")),
        }
    }
}

pub fn open_serial_port() -> Result<File, Error> {
    let open = || {
        let port = File::options().write(true).open("/dev/ttyS1")?;
        let mut settings = termios::tcgetattr(&port)?;
        termios::cfmakeraw(&mut settings);
        termios::cfsetspeed(&mut settings, BaudRate::B115200)?;
        termios::tcsetattr(&port, SetArg::TCSANOW, &settings)?;
        io::Result::Ok(port)
    };
    open().map_err(cannot("open the serial port"))
}

fn find_port() -> io::Result<PathBuf> {
    for entry in fs::read_dir("/sys/class/virtio-ports")? {
        let entry = entry?;
        if fs::read_to_string(entry.path().join("name"))?.trim_end() == protocol::PORT_NAME {
            return Ok(Path::new("/dev").join(entry.file_name()));
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

pub fn configure(job: &Job) -> Result<(), Error> {
    nix::unistd::sethostname("lab").map_err(cannot("set the host name"))?;
    raise_loopback().map_err(cannot("bring the loopback interface up"))?;
    // The boot was quiet for speed. From here on, every message may explain a failure.
    fs::write("/proc/sys/kernel/printk", "8").map_err(cannot("set the console's log level"))?;
    if job.load_module {
        load_module(Path::new(protocol::MODULE_FILE))?;
    }
    Ok(())
}

fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: libc::IFF_UP as libc::c_short,
        },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    // SAFETY: SIOCSIFFLAGS reads one `ifreq`, and `request` outlives the call.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &request) })?;
    Ok(())
}
