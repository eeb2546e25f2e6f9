//! Why the daemon cannot start, or go on.

use std::io;

use crate::config;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only root can run the daemon")]
    NotRoot,
    #[error("another daemon is running")]
    Running,
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error("cannot {0}: {1}")]
    System(String, io::Error),
}

pub(crate) fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    |error| Error::System(action.into(), error.into())
}
