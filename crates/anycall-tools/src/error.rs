//! The tools' errors, and their wording.

use std::ffi::CStr;
use std::io;

use nix::errno::Errno;

/// What ends a tool early. A file that cannot be read does not.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Required(#[from] underpass_anycall::Error),
    #[error(
        "{0} is not loaded, or is of another build; \
         an administrator can publish it with `underpass anycall load --builtin {0} --user NAME`"
    )]
    NotPublished(&'static str),
    #[error("the program cannot map its memory: {0}; see `ulimit -l`")]
    Map(Errno),
    #[error("write error: {}", describe(.0))]
    Write(io::Error),
    #[error("cannot read the list of files: {}", describe(.0))]
    List(io::Error),
}

impl Error {
    /// Whether plain calls would have done, had [`Mode::Require`] not forbidden them.
    pub fn is_unmet_requirement(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::List(_))
    }
}

/// The C library's words for an error, which are what other tools print.
pub fn describe(error: &io::Error) -> String {
    let Some(number) = error.raw_os_error() else {
        return error.to_string();
    };
    let mut text = [0_u8; 128];
    // SAFETY: it writes no more than the length that it is given.
    unsafe { libc::strerror_r(number, text.as_mut_ptr().cast(), text.len()) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    text.to_string_lossy().into_owned()
}
