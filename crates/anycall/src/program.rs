//! A loaded program, open for running.

use std::ffi::CString;
use std::mem::MaybeUninit;

use nix::errno::Errno;
use underpass_abi::sys::*;

use crate::bindings::anycall_words;
use crate::device::{Device, encode_name, failed};
use crate::{Error, Object, Options, load};

/// Any number of threads may run through one.
#[derive(Debug)]
pub struct Program {
    device: Device,
    description: up_anycall_program,
}

impl Program {
    pub fn open(name: &str) -> Result<Self, Error> {
        let encoded = encode_name(name)?;
        let device = Device::for_callers()?;
        match device.look_up(UP_IOC_ANYCALL_BIND, encoded) {
            Ok(description) => Ok(Self {
                device,
                description,
            }),
            Err(Errno::ENOENT) => Err(Error::NotLoaded(name.to_owned())),
            Err(Errno::EACCES) => Err(Error::NotGranted(name.to_owned())),
            Err(errno) => Err(failed("open the program", errno)),
        }
    }

    /// First loads `object`, unless that very build is loaded already. That takes an
    /// administrator, and keeps the grants of the build that it replaces.
    pub fn open_or_load(name: &str, object: &Object) -> Result<Self, Error> {
        let is_current = |it: &Self| it.description.fingerprint == object.fingerprint();
        let options = match Self::open(name) {
            Ok(program) if is_current(&program) => return Ok(program),
            Ok(Self { description, .. }) => Options {
                grants: description.grants,
                shared_state: description.flags & UP_ANYCALL_SHARED_STATE != 0,
                replace: true,
            },
            Err(Error::NotLoaded(_)) => Options::default(),
            Err(error) => return Err(error),
        };
        match load(name, object, &options) {
            // Another process may have been quicker.
            Ok(()) | Err(Error::Exists(_)) => Some(Self::open(name)?)
                .filter(is_current)
                .ok_or(Error::Stale),
            Err(error) => Err(error),
        }
    }

    /// Runs the program on `arguments`, which it may change, and gives what it returned.
    ///
    /// # Safety
    /// As for a call of a C function that takes this argument: the program must leave it valid,
    /// and its calls and copies must not break the memory or descriptors that others own.
    pub unsafe fn run<T>(&self, arguments: &mut T) -> Result<i32, Error> {
        let mut scratch = MaybeUninit::<[u64; UP_ANYCALL_SCRATCH_SIZE as usize / 8]>::uninit();
        let mut run = up_anycall_run {
            arguments: (&raw mut *arguments).expose_provenance() as u64,
            scratch: scratch.as_mut_ptr().expose_provenance() as u64,
            size: size_of::<T>().try_into().unwrap_or(u32::MAX),
            result: 0,
        };
        // SAFETY: both addresses are valid for their sizes; the rest is the caller's.
        match unsafe { self.device.request(UP_IOC_ANYCALL_RUN, &mut run) } {
            Ok(()) => Ok(run.result),
            Err(Errno::EMSGSIZE) => Err(Error::Arguments(size_of::<T>())),
            Err(Errno::ESTALE) => Err(Error::Stale),
            Err(errno) => Err(failed("run the program", errno)),
        }
    }

    /// Runs a program that takes a `struct anycall_words`.
    ///
    /// # Safety
    /// As for [`Self::run`].
    pub unsafe fn run_words(&self, words: &[CString]) -> Result<i32, Error> {
        let mut block = anycall_words {
            count: words.len() as u64,
            ..Default::default()
        };
        let slots = block.words.get_mut(..words.len()).ok_or(Error::Words)?;
        for (slot, word) in slots.iter_mut().zip(words) {
            *slot = word.as_ptr();
        }
        // SAFETY: any bytes make a valid block; the rest is the caller's.
        unsafe { self.run(&mut block) }
    }
}
