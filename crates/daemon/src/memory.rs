//! What the daemon leaves for its successor, until the next boot.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{RUNTIME_PATH, log};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<T> {
    version: u32,
    entries: T,
}

fn path(name: &str) -> PathBuf {
    Path::new(RUNTIME_PATH).join(name).with_extension("json")
}

pub fn recall<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let read = || -> io::Result<Vec<T>> {
        let file: File<serde_json::Value> = serde_json::from_slice(&std::fs::read(path(name))?)?;
        match file.version {
            VERSION => Ok(serde_json::from_value(file.entries)?),
            other => Err(io::Error::other(format!("it is of version {other}"))),
        }
    };
    read().unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            log::warn(format_args!("ignoring {:?}: {error}", path(name)));
        }
        Vec::new()
    })
}

pub fn keep<T: Serialize>(name: &str, entries: &[T]) {
    let write = || -> io::Result<()> {
        let version = VERSION;
        let mut file = tempfile::NamedTempFile::new_in(RUNTIME_PATH)?;
        file.write_all(&serde_json::to_vec(&File { version, entries })?)?;
        Ok(file.persist(path(name)).map(drop)?)
    };
    if let Err(error) = write() {
        log::warn(format_args!("cannot write {:?}: {error}", path(name)));
    }
}
