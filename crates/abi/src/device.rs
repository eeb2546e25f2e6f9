//! One session with the module.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::PAGE_SIZE;
use crate::request::ioctl_value;
use crate::sys::*;

mod learning;

pub use learning::Linkage;

pub const DEVICE_PATH: &str = "/dev/underpass";

pub const LEFT_OUT: &str =
    "the module was loaded without this feature; see its parameter `features`";

/// Whether the module is loaded, and without `feature`.
pub fn is_left_out(feature: &str) -> bool {
    let list = std::fs::read_to_string("/sys/module/underpass/parameters/features");
    list.is_ok_and(|list| !list.trim_end().split(',').any(|it| it == feature))
}

pub type Page = [u8; PAGE_SIZE as usize];

/// Fresh memory is zero already, and this way it is not cleared a second time.
pub fn zeroed_page() -> Box<Page> {
    let page = vec![0; PAGE_SIZE as usize].try_into();
    page.expect("the length is a page's")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the underpass module is not loaded; \
         load it with `modprobe underpass`, or try it in a guest with `underpass vm`"
    )]
    NoModule,
    #[error("only an administrator can accelerate a program; run as root, with --user if need be")]
    NoPrivilege,
    #[error("cannot open {DEVICE_PATH}: {0}")]
    Open(io::Error),
    #[error(
        "the module speaks version {0} and this program version {UP_ABI_VERSION}; \
         load the module that came with it"
    )]
    Version(u32),
    #[error("acceleration is switched off; `underpass on` allows it again")]
    Off,
    #[error("the process has ended")]
    Gone,
    #[error("the code changed while it was translated")]
    Stale,
    #[error("the module refused the trace: {0}")]
    Refused(String),
    #[error("the module could not {action}: {errno}")]
    Request { action: &'static str, errno: Errno },
}

/// A trace, and where it goes.
pub struct Install<'a> {
    pub process: u32,
    pub generation: u64,
    pub site: u64,
    pub review_samples: u32,
    pub code: &'a [u8],
    pub epilogue: u32,
    pub points: &'a [up_point],
}

impl Install<'_> {
    fn request(&self) -> up_install {
        up_install {
            process: self.process,
            review_samples: self.review_samples,
            generation: self.generation,
            site: self.site,
            code: self.code.as_ptr() as u64,
            points: self.points.as_ptr() as u64,
            code_size: self.code.len().try_into().unwrap_or(u32::MAX),
            point_count: self.points.len().try_into().unwrap_or(u32::MAX),
            epilogue: self.epilogue,
            ..Default::default()
        }
    }
}

fn with_reason(result: Result<(), Error>, install: &up_install) -> Result<(), Error> {
    let reason = install.reason.map(|byte| byte as u8);
    match (result, CStr::from_bytes_until_nul(&reason)) {
        (Err(Error::Request { .. }), Ok(reason)) if !reason.is_empty() => {
            Err(Error::Refused(reason.to_string_lossy().into_owned()))
        }
        (result, _) => result,
    }
}

/// Dropping it returns every enrolled thread to native execution.
#[derive(Debug)]
pub struct Device(File);

impl Device {
    pub fn open() -> Result<Self, Error> {
        let device = Self::open_any_version()?;
        match device.info()?.version {
            UP_ABI_VERSION => Ok(device),
            other => Err(Error::Version(other)),
        }
    }

    /// Only for [`Self::switch`], which is the same in every version.
    pub fn open_any_version() -> Result<Self, Error> {
        let file = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(DEVICE_PATH)
            .map_err(|error| match error.raw_os_error() {
                Some(libc::ENOENT | libc::ENODEV | libc::ENXIO) => Error::NoModule,
                Some(libc::EACCES | libc::EPERM) => Error::NoPrivilege,
                _ => Error::Open(error),
            })?;
        Ok(Self(file))
    }

    /// Another handle on the same session, which lasts until both are dropped.
    pub fn try_clone(&self) -> Result<Self, Errno> {
        self.0.try_clone().map(Self).map_err(|_| Errno::last())
    }

    /// # Safety
    /// Addresses inside `argument` must be valid for what `request` does with them.
    unsafe fn request<T>(
        &self,
        action: &'static str,
        request: u32,
        argument: &mut T,
    ) -> Result<(), Error> {
        // SAFETY: that is the caller's part.
        match unsafe { crate::ioctl(&self.0, request, argument) } {
            Ok(()) => Ok(()),
            Err(Errno::ESRCH) => Err(Error::Gone),
            Err(Errno::ESHUTDOWN) => Err(Error::Off),
            Err(Errno::ESTALE) => Err(Error::Stale),
            Err(Errno::ENOPKG) => Err(Error::Open(io::Error::other(LEFT_OUT))),
            Err(errno) => Err(Error::Request { action, errno }),
        }
    }

    /// For the requests whose argument holds no address of ours.
    fn exchange<T>(&self, action: &'static str, request: u32, mut argument: T) -> Result<T, Error> {
        // SAFETY: there are no addresses.
        unsafe { self.request(action, request, &mut argument) }?;
        Ok(argument)
    }

    pub fn info(&self) -> Result<up_info, Error> {
        self.exchange("describe itself", UP_IOC_INFO, up_info::default())
    }

    /// Fails after `underpass off`, also if the module has been loaded again since.
    pub fn configure(&self, config: up_config) -> Result<(), Error> {
        if crate::is_marked_off() {
            return Err(Error::Off);
        }
        let result = self.exchange("take the policy", UP_IOC_CONFIGURE, config);
        result.map(drop).map_err(|error| match error {
            Error::Request {
                errno: errno @ Errno::EPERM,
                ..
            } => Error::Request {
                action: "run traces, since the kernel is locked down for confidentiality",
                errno,
            },
            other => other,
        })
    }

    /// Follows the calling thread from its next exec. Safe to call between fork and exec.
    pub fn enrol(&self) -> Result<(), Error> {
        self.exchange("follow the program", UP_IOC_ENROL, ())
    }

    /// Follows a running process, and what it starts from now on.
    pub fn attach(&self, pidfd: BorrowedFd<'_>) -> Result<(), Error> {
        self.exchange("follow the process", UP_IOC_ATTACH, pidfd.as_raw_fd())
            .map(drop)
    }

    /// Follows whatever is in the cgroup at `path`, now or later.
    pub fn watch(&self, path: &CStr) -> Result<(), Error> {
        let path = path.as_ptr() as u64;
        // SAFETY: the module only reads the string, and no further than its end.
        unsafe { self.request("watch the cgroup", UP_IOC_WATCH, &mut up_cgroup { path }) }
    }

    /// Stops every session of every supervisor, or allows new ones again.
    pub fn switch(&self, on: bool) -> Result<(), Error> {
        self.exchange("switch", if on { UP_IOC_ON } else { UP_IOC_OFF }, ())
    }

    /// Closing the descriptor stops the session, even while another thread is blocked in a request.
    /// A module from before leases gives none.
    pub fn lease(&self) -> Result<Option<OwnedFd>, Error> {
        // SAFETY: the request takes no address.
        match unsafe { ioctl_value(&self.0, UP_IOC_LEASE, &mut ()) } {
            // SAFETY: the descriptor is new, and nobody else has it.
            Ok(fd) => Ok(Some(unsafe { OwnedFd::from_raw_fd(fd) })),
            Err(Errno::ENOTTY) => Ok(None),
            Err(errno) => Err(Error::Request {
                action: "lease the session",
                errno,
            }),
        }
    }

    /// Whether it follows no thread, though the switch has not stopped it.
    pub fn is_empty(&self) -> bool {
        let mut session = [PollFd::new(self.as_fd(), PollFlags::POLLPRI)];
        poll(&mut session, PollTimeout::ZERO) == Ok(1)
            && session[0].revents() == Some(PollFlags::POLLPRI)
    }

    /// The next question, if one is waiting.
    pub fn event(&self) -> Result<Option<up_event>, Error> {
        let mut question = up_question::default();
        Ok(self.question(&mut question)?.then_some(question.event))
    }

    /// The same with all that the module says after [`Self::pace`]. False if none is waiting.
    pub fn question(&self, question: &mut up_question) -> Result<bool, Error> {
        let (buffer, size) = ((&raw mut *question).cast(), size_of::<up_question>());
        // SAFETY: the buffer has this size, and any bytes make a valid question.
        let result = unsafe { libc::read(self.0.as_raw_fd(), buffer, size) };
        match Errno::result(result) {
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN) => Ok(false),
            Err(Errno::ESHUTDOWN) => Err(Error::Off),
            Err(errno) => Err(Error::Request {
                action: "deliver an event",
                errno,
            }),
        }
    }

    /// Fills `page` if the status returned is `UP_PAGE_OK`.
    pub fn read(
        &self,
        process: u32,
        address: u64,
        flags: u32,
        page: &mut Page,
    ) -> Result<up_page, Error> {
        let mut read = up_read {
            process,
            flags,
            address,
            buffer: page.as_mut_ptr() as u64,
            ..Default::default()
        };
        // SAFETY: the buffer is one page.
        unsafe { self.request("read the program", UP_IOC_READ, &mut read) }?;
        Ok(read.status)
    }

    pub fn install(&self, trace: &Install<'_>) -> Result<(), Error> {
        let mut install = trace.request();
        // SAFETY: the module only reads the two slices, and no further than their ends.
        let result = unsafe { self.request("install a trace", UP_IOC_INSTALL, &mut install) };
        with_reason(result, &install)
    }

    pub fn decide(&self, decision: up_decide) -> Result<(), Error> {
        self.exchange("take an answer", UP_IOC_DECIDE, decision)
            .map(drop)
    }

    pub fn site_counts(&self, process: u32, site: u64) -> Result<up_counts, Error> {
        let query = up_site_counts {
            process,
            site,
            ..Default::default()
        };
        Ok(self.exchange("count a site", UP_IOC_SITE, query)?.counts)
    }

    pub fn totals(&self) -> Result<up_totals, Error> {
        self.exchange("count the calls", UP_IOC_TOTALS, up_totals::default())
    }

    pub fn forget(&self, process: u32) -> Result<(), Error> {
        self.exchange("forget a process", UP_IOC_FORGET, process)
            .map(drop)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
