//! Changes the grants of a program or a library that stays loaded.

use std::fmt::{self, Display, Formatter};

use nix::errno::Errno;

use crate::device::{self, Device, LEFT_OUT, is_left_out};
use crate::request::{encode_name, ioctl};
use crate::sys;

#[derive(Clone, Copy, Debug)]
pub enum Published {
    Program,
    Library,
}

impl Display for Published {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Program => "program",
            Self::Library => "library",
        })
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Regrant {
    Set = sys::UP_GRANTS_SET,
    Add = sys::UP_GRANTS_ADD,
    Remove = sys::UP_GRANTS_REMOVE,
}

#[derive(Debug, thiserror::Error)]
pub enum RegrantError {
    #[error("no {0} named {1:?} is loaded")]
    Unknown(Published, String),
    #[error("only an administrator can change grants; run as root")]
    NoPrivilege,
    #[error("{LEFT_OUT}")]
    LeftOut,
    #[error("the loaded module is too old to change grants; finish the upgrade")]
    OldModule,
    #[error(
        "at most {0} users and {0} groups can be granted access",
        sys::UP_MAX_GRANTS
    )]
    TooMany,
    #[error("not all of them have a grant of their own, so none was revoked; `list` shows who has")]
    NotGranted,
    #[error(
        "all its users would share its writable globals; load it again with shared state allowed"
    )]
    SharedState,
    #[error(transparent)]
    Device(device::Error),
    #[error("the module could not change the grants: {0}")]
    Request(Errno),
}

/// Once this has returned, nothing new starts on a grant that it took away.
pub fn regrant(
    kind: Published,
    name: &str,
    how: Regrant,
    grants: &sys::up_grants,
) -> Result<(), RegrantError> {
    let (feature, request) = match kind {
        Published::Program => ("anycall", sys::UP_IOC_ANYCALL_GRANT),
        Published::Library => ("safecall", sys::UP_IOC_SAFE_GRANT),
    };
    if is_left_out(feature) {
        return Err(RegrantError::LeftOut);
    }
    let unknown = || RegrantError::Unknown(kind, name.to_owned());
    let mut change = sys::up_regrant {
        name: encode_name(name).ok_or_else(unknown)?,
        how: how as u32,
        reserved: 0,
        grants: *grants,
    };
    let device = Device::open().map_err(|error| match error {
        device::Error::NoPrivilege => RegrantError::NoPrivilege,
        other => RegrantError::Device(other),
    })?;
    // SAFETY: there are no addresses.
    unsafe { ioctl(device, request, &mut change) }.map_err(|errno| match errno {
        Errno::ENOENT => unknown(),
        // An older module takes anycall's request for one of bypass's, which it may have left out.
        Errno::ENOTTY | Errno::ENOPKG => RegrantError::OldModule,
        Errno::E2BIG => RegrantError::TooMany,
        Errno::ENODATA => RegrantError::NotGranted,
        Errno::ENOEXEC => RegrantError::SharedState,
        errno => RegrantError::Request(errno),
    })
}
