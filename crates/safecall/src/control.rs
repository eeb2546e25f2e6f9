//! Loads, upgrades, lists and unloads libraries through the module's control device.

use std::ffi::c_char;

use nix::errno::Errno;
use serde::Serialize;
use underpass_abi::sys::*;
use underpass_abi::{Device, decode_text, encode_name, ioctl};

use crate::error::Error;
use crate::library::Library;

type Name = [c_char; UP_SAFE_NAME_SIZE as usize];

#[derive(Debug, Serialize)]
pub struct Loaded {
    pub name: String,
    pub ring: u32,
    pub entries: Vec<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub bytes: u32,
    pub faults: u64,
    /// A call faulted while it held a lock.
    pub broken: bool,
    pub calls: Calls,
}

/// Those that a CPU's own `JMPS` makes are not counted.
#[derive(Debug, Serialize)]
pub struct Calls {
    pub gate: u64,
    pub trap: u64,
    pub direct: u64,
}

fn open() -> Result<Device, Error> {
    if underpass_abi::is_left_out("safecall") {
        return Err(Error::Refused(underpass_abi::LEFT_OUT.into()));
    }
    Device::open().map_err(|error| match error {
        underpass_abi::Error::NoModule => Error::NoModule,
        underpass_abi::Error::NoPrivilege => Error::NoPrivilege,
        other => Error::Device(other),
    })
}

fn encode(text: &str) -> Result<Name, Error> {
    encode_name(text).ok_or_else(|| Error::Name(text.to_owned()))
}

/// It stays loaded until [`unload`], and keeps the module loaded too.
pub fn load(library: &Library, name: &str, grants: &up_grants) -> Result<(), Error> {
    submit(UP_SAFE_NEW, library, name, grants)
}

/// Loads it in place of any library of that name, whose data is lost. A failure changes nothing.
pub fn replace(library: &Library, name: &str, grants: &up_grants) -> Result<(), Error> {
    submit(UP_SAFE_ANEW, library, name, grants)
}

/// Gives the loaded library `name` this build's code. It keeps its data, its grants and its
/// clients. The layouts of the two builds must be the same. A failure changes nothing.
pub fn upgrade(library: &Library, name: &str) -> Result<(), Error> {
    submit(UP_SAFE_UPGRADE, library, name, &up_grants::default())
}

fn submit(mode: u32, library: &Library, name: &str, grants: &up_grants) -> Result<(), Error> {
    let entries = library.entries.iter().map(|entry| {
        Ok(up_safe_entry {
            name: encode(&entry.name)?,
            function: entry.function,
        })
    });
    let entries = entries.collect::<Result<Vec<_>, Error>>()?;
    let load = up_safe_load {
        version: UP_SAFE_VERSION,
        ring: library.ring,
        image: library.image.as_ptr() as u64,
        entries: entries.as_ptr() as u64,
        relocations: library.relocations.as_ptr() as u64,
        text_size: library.text_size,
        data_start: library.data_start,
        file_size: library.image.len() as u32,
        image_size: library.image_size,
        entry_count: entries.len() as u32,
        relocation_count: library.relocations.len() as u32,
        name: encode(name)?,
        grants: *grants,
        ..Default::default()
    };
    let mut install = up_safe_install {
        load,
        variables: library.variables.as_ptr() as u64,
        variable_count: library.variables.len() as u32,
        mode,
    };
    let device = open()?;
    // SAFETY: the module only reads the four slices, and no further than their ends.
    let mut result = unsafe { ioctl(&device, UP_IOC_SAFE_INSTALL, &mut install) };
    // An older module takes no layout.
    if result == Err(Errno::ENOTTY) && mode != UP_SAFE_UPGRADE {
        let request = match mode {
            UP_SAFE_NEW => UP_IOC_SAFE_LOAD,
            _ => UP_IOC_SAFE_REPLACE,
        };
        // SAFETY: as above.
        result = unsafe { ioctl(&device, request, &mut install.load) };
    }
    let reason = decode_text(&install.load.reason);
    result.map_err(|errno| match (errno, install.load.refused_at) {
        (Errno::EEXIST, _) => Error::Exists(name.to_owned()),
        (Errno::ENOENT, _) => Error::Unknown(name.to_owned()),
        (Errno::EBUSY, _) => Error::Busy(name.to_owned()),
        (Errno::EPERM, _) => Error::NoCapability,
        (Errno::ENOTTY, _) if mode == UP_SAFE_ANEW => Error::CannotReplace,
        (Errno::ENOTTY, _) if mode == UP_SAFE_UPGRADE => Error::CannotUpgrade,
        _ if reason.is_empty() => Error::Request {
            action: "load the library",
            errno,
        },
        (_, UP_SAFE_NOWHERE) => Error::Refused(reason),
        (_, at) => Error::Refused(format!("{reason}, at {}", library.place(at.into()))),
    })
}

/// Its data is lost. Calls in progress run to their end.
pub fn unload(name: &str) -> Result<(), Error> {
    let mut unload = up_safe_unload {
        name: encode(name)?,
    };
    // SAFETY: there are no addresses.
    let result = unsafe { ioctl(open()?, UP_IOC_SAFE_UNLOAD, &mut unload) };
    result.map_err(|errno| match errno {
        Errno::ENOENT => Error::Unknown(name.to_owned()),
        _ => Error::Request {
            action: "unload the library",
            errno,
        },
    })
}

/// Tells the library from any earlier or later one of its name. An older module does not say.
pub fn instance(name: &str) -> Result<Option<u64>, Error> {
    let mut instance = up_safe_instance {
        name: encode(name)?,
        id: 0,
    };
    // SAFETY: there are no addresses.
    match unsafe { ioctl(open()?, UP_IOC_SAFE_INSTANCE, &mut instance) } {
        Ok(()) => Ok(Some(instance.id)),
        Err(Errno::ENOTTY) => Ok(None),
        Err(Errno::ENOENT) => Err(Error::Unknown(name.to_owned())),
        Err(errno) => Err(Error::Request {
            action: "identify the library",
            errno,
        }),
    }
}

/// In the order of their names.
pub fn list() -> Result<Vec<Loaded>, Error> {
    let device = open()?;
    let mut entries = vec![up_safe_entry::default(); UP_SAFE_MAX_ENTRIES as usize];
    let mut status = up_safe_status::default();
    let mut libraries = Vec::new();
    loop {
        status.entries = entries.as_mut_ptr() as u64;
        // SAFETY: there is room for as many entries as a library can have.
        match unsafe { ioctl(&device, UP_IOC_SAFE_STATUS, &mut status) } {
            Ok(()) => libraries.push(describe(&status, &entries)),
            Err(Errno::ENOENT) => break,
            Err(errno) => {
                let action = "list the libraries";
                return Err(Error::Request { action, errno });
            }
        }
        status.position += 1;
    }
    libraries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(libraries)
}

fn describe(status: &up_safe_status, entries: &[up_safe_entry]) -> Loaded {
    let entries = entries.iter().take(status.entry_count as usize);
    Loaded {
        name: decode_text(&status.name),
        ring: status.ring,
        entries: entries.map(|entry| decode_text(&entry.name)).collect(),
        users: status.grants.user_names(),
        groups: status.grants.group_names(),
        bytes: status.image_size,
        faults: status.faults,
        broken: status.broken != 0,
        calls: Calls {
            gate: status.gate_calls,
            trap: status.trapped_calls,
            direct: status.direct_calls,
        },
    }
}
