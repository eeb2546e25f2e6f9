//! Vector calls: one open, close, stat or read for each element of a slice.

use std::ffi::{CStr, c_int};
use std::io::{self, IoSliceMut};
use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};

use crate::bindings::{self, VECTOR_CLOSE, VECTOR_OPEN, VECTOR_READ, VECTOR_STAT, vector};
use crate::{Error, Object, Program};

pub const VECTOR_NAME: &str = match bindings::VECTOR_NAME.to_str() {
    Ok(name) => name,
    Err(_) => panic!("the name is ASCII"),
};

pub static VECTOR_OBJECT: Object =
    Object::embedded(include_bytes!(concat!(env!("OUT_DIR"), "/vector.bpf.o")));

unsafe extern "C" {
    fn anycall_vector_program(arguments: *mut vector) -> c_int;
}

/// Makes its calls in the kernel while it can, and as plain calls otherwise.
#[derive(Debug)]
pub struct Vector(Option<Program>);

impl Vector {
    /// Fails if the program is not granted to the caller, who cannot load it either.
    pub fn in_kernel() -> Result<Self, Error> {
        let program = match Program::open(VECTOR_NAME) {
            // Another library's build will do as well.
            Err(Error::NotLoaded(_)) => match Program::open_or_load(VECTOR_NAME, &VECTOR_OBJECT) {
                Err(Error::Stale) => Program::open(VECTOR_NAME),
                other => other,
            },
            other => other,
        };
        Ok(Self(Some(program?)))
    }

    pub fn plain() -> Self {
        Self(None)
    }

    /// # Safety
    /// The inputs and outputs must be `count` of what the call takes.
    unsafe fn call(&self, mut call: vector) -> impl Iterator<Item = io::Result<c_int>> + use<> {
        let mut results = vec![-libc::EFAULT; call.count as usize];
        call.results = results.as_mut_ptr();
        while call.done < call.count && call.error == 0 {
            // SAFETY: the program touches only the elements, and a failed run has made no call.
            unsafe {
                if self.0.as_ref().is_none_or(|it| it.run(&mut call).is_err()) {
                    anycall_vector_program(&mut call);
                }
            }
        }
        results.into_iter().map(|result| match result {
            0.. => Ok(result),
            _ => Err(io::Error::from_raw_os_error(-result)),
        })
    }

    /// `folder` is where relative paths start; by default the working directory.
    pub fn open(
        &self,
        folder: Option<BorrowedFd>,
        paths: &[impl AsRef<CStr>],
        flags: c_int,
        mode: u32,
    ) -> Vec<io::Result<OwnedFd>> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().as_ptr()).collect();
        let call = vector {
            folder: folder.map_or(libc::AT_FDCWD, |fd| fd.as_raw_fd()),
            flags,
            mode,
            ..over(VECTOR_OPEN, &paths)
        };
        // SAFETY: the inputs are strings, and each success is a descriptor that is ours alone.
        unsafe {
            let own = |fd| OwnedFd::from_raw_fd(fd);
            self.call(call).map(|result| result.map(own)).collect()
        }
    }

    pub fn close(&self, fds: impl IntoIterator<Item = OwnedFd>) -> Vec<io::Result<()>> {
        let fds: Vec<_> = fds.into_iter().map(OwnedFd::into_raw_fd).collect();
        // SAFETY: the inputs are descriptors that we own.
        let results = unsafe { self.call(over(VECTOR_CLOSE, &fds)) };
        results.map(|result| result.map(drop)).collect()
    }

    pub fn stat(
        &self,
        folder: Option<BorrowedFd>,
        paths: &[impl AsRef<CStr>],
        flags: c_int,
    ) -> Vec<io::Result<libc::stat>> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().as_ptr()).collect();
        // SAFETY: the structure holds only numbers.
        let mut statuses = vec![unsafe { mem::zeroed::<libc::stat>() }; paths.len()];
        let call = vector {
            folder: folder.map_or(libc::AT_FDCWD, |fd| fd.as_raw_fd()),
            flags,
            outputs: statuses.as_mut_ptr().cast(),
            ..over(VECTOR_STAT, &paths)
        };
        // SAFETY: the inputs are strings, and there is an output for each.
        let results = unsafe { self.call(call) }.zip(statuses);
        results.map(|(result, it)| result.map(|_| it)).collect()
    }

    /// Reads into each buffer from its file, at `offset` or else at the file's position.
    ///
    /// # Panics
    /// Unless there are as many buffers as files.
    pub fn read(
        &self,
        fds: &[BorrowedFd],
        buffers: &mut [IoSliceMut],
        offset: Option<u64>,
    ) -> Vec<io::Result<usize>> {
        assert_eq!(fds.len(), buffers.len(), "a buffer for each file");
        let call = vector {
            // The kernel refuses any other negative offset.
            offset: offset.map_or(-1, |offset| offset.try_into().unwrap_or(i64::MIN)),
            outputs: buffers.as_mut_ptr().cast(),
            ..over(VECTOR_READ, fds)
        };
        // SAFETY: a `BorrowedFd` has the layout of an int, and an `IoSliceMut` that of an iovec.
        let results = unsafe { self.call(call) };
        results.map(|it| it.map(|count| count as usize)).collect()
    }
}

fn over<T>(call: u32, inputs: &[T]) -> vector {
    vector {
        call,
        count: inputs.len() as u64,
        inputs: inputs.as_ptr().cast(),
        ..Default::default()
    }
}
