//! Anonymous memory, at a chosen address if need be.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::slice;

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

#[derive(Debug, thiserror::Error)]
#[error("cannot map {size} bytes at {address:#x}: {cause}")]
pub struct MapError {
    address: u64,
    size: usize,
    cause: Errno,
}

pub struct Mapping {
    start: NonNull<c_void>,
    size: usize,
}

impl Mapping {
    pub const DATA: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);
    pub const CODE: ProtFlags = Self::DATA.union(ProtFlags::PROT_EXEC);

    pub fn anywhere(size: usize, access: ProtFlags) -> Result<Self, MapError> {
        Self::new(0, size, access, MapFlags::empty())
    }

    /// Fails if anything is there already.
    pub fn at(address: u64, size: usize, access: ProtFlags) -> Result<Self, MapError> {
        Self::new(address, size, access, MapFlags::MAP_FIXED_NOREPLACE)
    }

    /// Below 2 GiB, with `readable` bytes and then nothing that can be accessed.
    pub(crate) fn low(size: usize, readable: usize) -> Result<Self, MapError> {
        let mapping = Self::new(0, size, ProtFlags::PROT_NONE, MapFlags::MAP_32BIT)?;
        // SAFETY: nothing refers to the new mapping yet.
        unsafe { mprotect(mapping.start, readable, ProtFlags::PROT_READ) }.map_err(|cause| {
            MapError {
                address: mapping.address(),
                size,
                cause,
            }
        })?;
        Ok(mapping)
    }

    fn new(address: u64, size: usize, access: ProtFlags, how: MapFlags) -> Result<Self, MapError> {
        let failed = |cause| MapError {
            address,
            size,
            cause,
        };
        let length = NonZeroUsize::new(size).ok_or(failed(Errno::EINVAL))?;
        let hint = NonZeroUsize::new(address as usize);
        // SAFETY: without MAP_FIXED, no existing mapping is replaced.
        let start = unsafe { mmap_anonymous(hint, length, access, how | MapFlags::MAP_PRIVATE) }
            .map_err(failed)?;
        Ok(Self { start, size })
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the mapping is ours, and lives as long as the borrow.
        unsafe { slice::from_raw_parts(self.start.as_ptr().cast(), self.size) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr().cast(), self.size) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no borrow of the bytes outlives the mapping.
        let _ = unsafe { munmap(self.start, self.size) };
    }
}
