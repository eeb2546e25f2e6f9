//! What the daemon leaves for its successor, until the next boot.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{RUNTIME_PATH, log};

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {0:?}: {1}")]
pub struct Error(PathBuf, io::Error);

#[derive(Serialize, Deserialize)]
struct Content<T> {
    version: u32,
    entries: T,
}

pub struct StateFile<T> {
    path: PathBuf,
    written: Vec<T>,
    is_behind: bool,
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Vec<T>> {
    let content: Content<serde_json::Value> = serde_json::from_slice(&std::fs::read(path)?)?;
    match content.version {
        VERSION => Ok(serde_json::from_value(content.entries)?),
        other => Err(io::Error::other(format!("it is of version {other}"))),
    }
}

fn write<T: Serialize>(path: &Path, entries: &[T]) -> io::Result<()> {
    // An empty list needs no room on a file system that is full.
    if entries.is_empty() {
        return std::fs::remove_file(path).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        });
    }
    let version = VERSION;
    let mut file = tempfile::NamedTempFile::new_in(RUNTIME_PATH)?;
    (file.as_file_mut()).write_all(&serde_json::to_vec(&Content { version, entries })?)?;
    Ok(file.persist(path).map(drop)?)
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> StateFile<T> {
    /// Returns its entries too. A file that cannot be read has none.
    pub fn read(name: &str) -> (Self, Vec<T>) {
        let path = Path::new(RUNTIME_PATH).join(name).with_extension("json");
        let entries = read(&path).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                log::warn(format_args!("ignoring {path:?}: {error}"));
            }
            Vec::new()
        });
        let file = Self {
            path,
            written: entries.clone(),
            is_behind: false,
        };
        (file, entries)
    }

    /// Does nothing if the file has these entries. The first failure of a series is logged.
    pub fn write(&mut self, entries: Vec<T>) -> Result<(), Error> {
        let was_behind = std::mem::take(&mut self.is_behind);
        if entries != self.written {
            if let Err(error) = write(&self.path, &entries) {
                let error = Error(self.path.clone(), error);
                if !was_behind {
                    log::warn(&error);
                }
                self.is_behind = true;
                return Err(error);
            }
            self.written = entries;
        }
        Ok(())
    }

    /// Whether the latest write failed.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }
}
