//! Why a run gives no sample.

use std::io;
use std::process::ExitStatus;

use underpass_harness::{CaptureError, MeasureError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    #[error("the program failed ({0})")]
    Failed(ExitStatus),
    #[error("the program printed no result")]
    NoResult,
    #[error("the server did not start to listen")]
    NotListening,
    #[error(transparent)]
    Library(#[from] underpass_safecall::Error),
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error(transparent)]
    Measure(#[from] MeasureError),
}

pub fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    move |source| Error::Io {
        action: action.into(),
        source: source.into(),
    }
}
