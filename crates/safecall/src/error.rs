//! Why a library could not be built, read or loaded.

use std::io;
use std::path::PathBuf;

use nix::errno::Errno;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path:?}: {source}")]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    #[error("cannot run gcc, which building a library needs: {0}")]
    NoCompiler(io::Error),
    #[error("the library does not compile:\n{0}")]
    Compile(String),
    #[error("{0:?} is also a source or another output; choose another name")]
    Overwrite(PathBuf),
    #[error("{path:?} is no usable safe library: {reason}")]
    Malformed { path: PathBuf, reason: String },
    #[error(
        "a library's name is 1 to 63 letters, digits, dots, hyphens and underscores, not {0:?}"
    )]
    Name(String),
    #[error(
        "a library named {0} is loaded already; upgrade it, unload it first, or give another name"
    )]
    Exists(String),
    #[error("no library named {0} is loaded")]
    Unknown(String),
    #[error("the module refused the library: {0}")]
    Refused(String),
    #[error("the underpass module is not loaded; try it in a guest with `underpass vm`")]
    NoModule,
    #[error("only an administrator can load, list or unload safe libraries; run as root")]
    NoPrivilege,
    #[error(
        "a library is kernel code, and loading it takes CAP_SYS_MODULE, which this process lacks"
    )]
    NoCapability,
    #[error(
        "the loaded module is too old to replace a library; unload the library, or finish the upgrade"
    )]
    CannotReplace,
    #[error("the loaded module is too old to keep a library's data; finish the upgrade")]
    CannotUpgrade,
    #[error(
        "a call to {0} did not end within 2 s, so the loaded build serves on; \
         try again, or end the process that stalls the call"
    )]
    Busy(String),
    #[error(transparent)]
    Device(underpass_abi::Error),
    #[error("the module could not {action}: {errno}")]
    Request { action: &'static str, errno: Errno },
}

impl Error {
    pub(crate) fn io(
        action: &'static str,
        path: impl Into<PathBuf>,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io {
            action,
            path: path.into(),
            source,
        }
    }
}
