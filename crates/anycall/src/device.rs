//! The two devices, and the requests that anycall makes of them.

use std::fs::File;

use nix::errno::Errno;
pub use underpass_abi::decode_text as text;
use underpass_abi::sys::*;

use crate::Error;

const CALLERS_PATH: &str = "/dev/underpass-anycall";

#[derive(Debug)]
pub struct Device(File);

/// Says why programs cannot be loaded or run here, if they cannot.
pub fn available() -> Result<(), Error> {
    Device::for_callers().map(drop)
}

impl Device {
    fn open(path: &str) -> Result<Self, Errno> {
        File::open(path)
            .map(Self)
            .map_err(|error| Errno::from_raw(error.raw_os_error().unwrap_or(libc::EIO)))
    }

    pub fn for_callers() -> Result<Self, Error> {
        let device = Self::open(CALLERS_PATH).map_err(|errno| match errno {
            _ if underpass_abi::is_left_out("anycall") => {
                Error::Unavailable(underpass_abi::LEFT_OUT.into())
            }
            Errno::ENOENT | Errno::ENODEV | Errno::ENXIO => Error::NoModule,
            _ => failed("open /dev/underpass-anycall", errno),
        })?;
        let mut status = up_anycall_status::default();
        // SAFETY: the argument holds no address.
        unsafe { device.request(UP_IOC_ANYCALL_STATUS, &mut status) }
            .map_err(|errno| failed("ask the module for its version", errno))?;
        match text(&status.reason) {
            _ if status.version != UP_ANYCALL_VERSION => Err(Error::Version(status.version)),
            reason if !reason.is_empty() => Err(Error::Unavailable(reason)),
            _ => Ok(device),
        }
    }

    pub fn for_administrators() -> Result<Self, Error> {
        available()?;
        Self::open(underpass_abi::DEVICE_PATH).map_err(|errno| match errno {
            Errno::EACCES | Errno::EPERM => Error::NoPrivilege,
            _ => failed("open /dev/underpass", errno),
        })
    }

    /// # Safety
    /// Addresses inside `argument` must be valid for what `request` does with them.
    pub unsafe fn request<T>(&self, request: u32, argument: &mut T) -> Result<(), Errno> {
        // SAFETY: that is the caller's part.
        unsafe { underpass_abi::ioctl(&self.0, request, argument) }
    }

    /// For the requests that take a name and describe a program.
    pub fn look_up(
        &self,
        request: u32,
        name: up_anycall_name,
    ) -> Result<up_anycall_program, Errno> {
        let mut program = up_anycall_program {
            name,
            ..Default::default()
        };
        // SAFETY: the argument holds no address.
        unsafe { self.request(request, &mut program) }.map(|()| program)
    }
}

pub fn failed(action: &'static str, errno: Errno) -> Error {
    Error::Request { action, errno }
}

pub fn encode_name(name: &str) -> Result<up_anycall_name, Error> {
    let text = underpass_abi::encode_name(name).ok_or_else(|| Error::Name(name.to_owned()))?;
    Ok(up_anycall_name { text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_short_and_plain() {
        for name in ["a", "du-1.2_x", &"x".repeat(63)] {
            assert_eq!(text(&encode_name(name).unwrap().text), name);
        }
        for name in ["", "a b", "a/b", "a\n", "é", "a\0", &"x".repeat(64)] {
            assert!(matches!(encode_name(name), Err(Error::Name(_))), "{name}");
        }
    }
}
