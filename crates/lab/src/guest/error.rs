//! Why the guest's first process fails.

use std::io;

use crate::protocol::SUBCOMMAND;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{SUBCOMMAND} is the first process of a guest; use `underpass vm`")]
    NotAGuest,
    #[error("cannot {action}: {source}")]
    Step { action: String, source: io::Error },
}

pub fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    |source| Error::Step {
        action: action.into(),
        source: source.into(),
    }
}
