//! The folder that keeps kernels and built modules between runs.

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};
use sha2::{Digest, Sha256};

use crate::host::{self, Context};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no home folder to keep kernels in; set UNDERPASS_CACHE to a folder")]
    NoHome,
    #[error("{0}; set UNDERPASS_CACHE to a writable folder")]
    Unusable(#[from] host::Error),
}

pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn open() -> Result<Self, Error> {
        let var = |name| {
            env::var_os(name)
                .filter(|v| !v.is_empty())
                .map(PathBuf::from)
        };
        let root = var("UNDERPASS_CACHE")
            .or_else(|| Some(var("XDG_CACHE_HOME")?.join("underpass")))
            .or_else(|| Some(env::home_dir()?.join(".cache/underpass")))
            .ok_or(Error::NoHome)?;
        let root = path::absolute(&root).cannot("resolve", &root)?;
        fs::create_dir_all(&root).cannot("create", &root)?;
        Ok(Self { root })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }
}

/// Creates `dir` and waits for sole use of it, which lasts until the result is dropped.
pub fn lock(dir: &Path) -> Result<Flock<File>, host::Error> {
    fs::create_dir_all(dir).cannot("create", dir)?;
    let file = File::open(dir).cannot("open", dir)?;
    Flock::lock(file, FlockArg::LockExclusive)
        .map_err(|(_, errno)| errno)
        .cannot("lock", dir)
}

/// A short name that changes whenever any of `parts` does.
pub fn key<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.len().to_le_bytes());
        hash.update(part);
    }
    format!("{:.16x}", hash.finalize())
}

#[cfg(test)]
mod tests {
    use super::key;

    #[test]
    fn key_depends_on_where_parts_end() {
        assert_ne!(key([&b"ab"[..], b"c"]), key([&b"a"[..], b"bc"]));
        assert_eq!(key([&b"ab"[..]]).len(), 16);
    }
}
