//! The programs that the module holds.

use std::os::fd::AsRawFd;

use nix::errno::Errno;
use serde::{Serialize, Serializer};
use underpass_abi::sys::*;

use crate::device::{Device, encode_name, failed, text};
use crate::verify::verify;
use crate::{Error, Grants, Object};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Who may run it, beside administrators.
    pub grants: Grants,
    /// Grant it even though it has writable globals, which all its runs share.
    pub shared_state: bool,
    /// Take the place of a program of the same name, whose open handles go stale.
    pub replace: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Loaded {
    pub name: String,
    /// That of the [`Object`] it came from.
    #[serde(serialize_with = "hexadecimal")]
    pub fingerprint: u64,
    pub runs: u64,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub shared_state: bool,
}

/// Many readers of JSON would round a number this large.
fn hexadecimal<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{value:016x}"))
}

/// Has the program verified, and leaves it in the kernel until it is unloaded or the module is.
pub fn load(name: &str, object: &Object, options: &Options) -> Result<(), Error> {
    let program = up_anycall_program {
        name: encode_name(name)?,
        fingerprint: object.fingerprint(),
        flags: u32::from(options.shared_state) * UP_ANYCALL_SHARED_STATE,
        grants: options.grants,
        ..Default::default()
    };
    // First, so that nothing is put before a kernel that lacks the module.
    let device = Device::for_administrators()?;
    let verified = verify(object)?;
    let mut request = up_anycall_load {
        program,
        bpf_fd: verified.as_raw_fd(),
        replace: options.replace.into(),
        ..Default::default()
    };
    // SAFETY: the argument holds no address.
    unsafe { device.request(UP_IOC_ANYCALL_LOAD, &mut request) }.map_err(|errno| match errno {
        Errno::ENOEXEC => Error::Refused(text(&request.reason)),
        Errno::EEXIST => Error::Exists(name.to_owned()),
        Errno::ENOSPC => Error::Full,
        _ => failed("load the program", errno),
    })
}

/// Runs in progress go on to their end.
pub fn unload(name: &str) -> Result<(), Error> {
    let mut encoded = encode_name(name)?;
    let device = Device::for_administrators()?;
    // SAFETY: the argument holds no address.
    unsafe { device.request(UP_IOC_ANYCALL_UNLOAD, &mut encoded) }.map_err(|errno| match errno {
        Errno::ENOENT => Error::NotLoaded(name.to_owned()),
        _ => failed("unload the program", errno),
    })
}

/// The programs that the caller may run, by name.
pub fn list() -> Result<Vec<Loaded>, Error> {
    let device = Device::for_callers()?;
    let (mut programs, mut after) = (Vec::new(), up_anycall_name::default());
    loop {
        let program = match device.look_up(UP_IOC_ANYCALL_NEXT, after) {
            Ok(program) => program,
            Err(Errno::ENOENT) => return Ok(programs),
            Err(errno) => return Err(failed("list the programs", errno)),
        };
        after = program.name;
        programs.push(Loaded {
            name: text(&program.name.text),
            fingerprint: program.fingerprint,
            runs: program.runs,
            users: program.grants.user_names(),
            groups: program.grants.group_names(),
            shared_state: program.flags & UP_ANYCALL_SHARED_STATE != 0,
        });
    }
}
