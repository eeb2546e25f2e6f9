//! What the requests to all of the module's devices share: the ioctl, and the names that they carry.

use std::ffi::{c_char, c_int};
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;

/// # Safety
/// Addresses inside `argument` must be valid for what `request` does with them.
pub unsafe fn ioctl<T>(device: impl AsFd, request: u32, argument: &mut T) -> Result<(), Errno> {
    // SAFETY: that is the caller's part.
    unsafe { ioctl_value(device, request, argument) }.map(drop)
}

/// The same for a request that returns a number.
///
/// # Safety
/// As for [`ioctl`].
pub unsafe fn ioctl_value<T>(
    device: impl AsFd,
    request: u32,
    argument: &mut T,
) -> Result<c_int, Errno> {
    assert_eq!(request as usize >> 16 & 0x3fff, size_of::<T>());
    let fd = device.as_fd().as_raw_fd();
    // SAFETY: the argument has the size that the request encodes; the rest is the caller's.
    Errno::result(unsafe { libc::ioctl(fd, request.into(), &raw mut *argument) })
}

/// Whether it is not empty, and has only letters, digits, dots, hyphens and underscores.
pub fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// A name with its null, unless it is malformed or too long.
pub fn encode_name<const SIZE: usize>(text: &str) -> Option<[c_char; SIZE]> {
    let byte = |at| text.as_bytes().get(at).map_or(0, |&byte| byte as c_char);
    (is_name(text) && text.len() < SIZE).then(|| std::array::from_fn(byte))
}

/// The module writes only ASCII.
pub fn decode_text(text: &[c_char]) -> String {
    let text = text.iter().take_while(|&&byte| byte != 0);
    text.map(|&byte| char::from(byte as u8)).collect()
}
