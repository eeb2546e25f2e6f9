//! The files of a store, which only their owner may have written.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::format;

const EXTENSION: &str = "profile";
const TRANSLATIONS: &str = ".translations";
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Past these the profiles go, the oldest first, each with its translations.
const MAX_FILES: usize = 1024;
pub(super) const MAX_PROFILE_BYTES: u64 = 64 << 20;
/// Past this, translations go and their profiles stay.
const MAX_TRANSLATION_BYTES: u64 = 256 << 20;

/// It takes little to look at this many files. A full folder loses as many at once.
const FEW_FILES: usize = 32;

/// Tells one content of a file from the next.
pub type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Folder(PathBuf);

pub fn stamp(path: &Path) -> Stamp {
    let file = path.symlink_metadata().ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn check_owner(metadata: &Metadata) -> io::Result<()> {
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}

/// Returns its size too.
pub fn open(path: &Path) -> io::Result<(File, u64)> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    let metadata = file.metadata()?;
    check_owner(&metadata)?;
    match metadata.is_file() {
        true => Ok((file, metadata.len())),
        false => Err(io::Error::other(format::Error::Unknown)),
    }
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (file, size) = open(path)?;
    if size > MAX_FILE_BYTES {
        return Err(io::Error::other(format::Error::Unknown));
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Another supervisor sees the old file or the new one, never a part.
pub fn write(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let folder = Folder::open(path.parent().unwrap_or(path))?;
    let mut file = tempfile::NamedTempFile::new_in(folder.0)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    Ok(file.persist(path).map(drop)?)
}

/// The files of `folder` that are past the limits. It has only those with `extension`.
fn surplus(folder: &Path, extension: &str, max_bytes: u64) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.filter_map(|entry| {
        let (path, metadata) = (entry.path(), entry.metadata().ok()?);
        let newest_first = Reverse(metadata.modified().ok()?);
        (path.extension()? == extension).then_some((newest_first, metadata.len(), path))
    }));
    files.sort();
    let mut bytes = 0;
    let past = files
        .into_iter()
        .enumerate()
        .filter(|(newer, (_, size, _))| {
            bytes += size;
            *newer >= MAX_FILES - FEW_FILES || bytes > max_bytes
        });
    past.map(|(_, (.., path))| path).collect()
}

impl Folder {
    /// Creates the folder if need be.
    pub fn open(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        check_owner(&path.metadata()?)?;
        Ok(Self(path.into()))
    }

    pub fn profile(&self, build_id: &str) -> PathBuf {
        self.0.join(build_id).with_extension(EXTENSION)
    }

    pub fn translations(&self, build_id: &str) -> PathBuf {
        self.0
            .join(TRANSLATIONS)
            .join(build_id)
            .with_extension("bin")
    }

    /// To look at all the files of a large folder costs more than a short run may spend. So that is
    /// done only if there are too many, or those of this build id take more than their share.
    pub fn prune_after(&self, build_id: &str) {
        let is_large = |path: PathBuf, all: u64| {
            stamp(&path).is_some_and(|(_, size, ..)| size > all / MAX_FILES as u64)
        };
        let count = fs::read_dir(&self.0).map_or(0, Iterator::count);
        if (FEW_FILES..=MAX_FILES).contains(&count)
            && !is_large(self.profile(build_id), MAX_PROFILE_BYTES)
            && !is_large(self.translations(build_id), MAX_TRANSLATION_BYTES)
        {
            return;
        }
        let profiles = surplus(&self.0, EXTENSION, MAX_PROFILE_BYTES);
        let mut files = surplus(&self.0.join(TRANSLATIONS), "bin", MAX_TRANSLATION_BYTES);
        let ids = profiles
            .iter()
            .filter_map(|path| path.file_stem()?.to_str());
        files.extend(ids.map(|id| self.translations(id)));
        for path in files.iter().chain(&profiles) {
            // Another supervisor may have been first.
            let _ = fs::remove_file(path);
        }
    }
}
