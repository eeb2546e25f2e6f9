//! A folder of profiles, one for each program, named by its build id.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::unistd::geteuid;
use rustc_hash::FxHashMap;
use underpass_abi::sys::UP_MAX_TRACES;

use super::format::{self, StoredSite};

pub const PROFILES_PATH: &str = "/var/lib/underpass/profiles";

const EXTENSION: &str = "profile";
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Past these, the sites of a profile and the profiles of the folder go, the oldest first.
const MAX_STRETCHES: usize = 200_000;
const MAX_FILES: usize = 1024;
const MAX_FOLDER_BYTES: u64 = 64 << 20;
const MAX_CACHED: usize = 64;

/// Tells one content of a file from the next.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Default)]
struct Entry {
    stamp: Stamp,
    sites: Vec<Rc<StoredSite>>,
    changed: bool,
}

/// One for all the supervisors of a thread.
pub type SharedStore = Rc<RefCell<Store>>;

pub struct Store {
    folder: PathBuf,
    entries: FxHashMap<String, Entry>,
    warnings: Vec<String>,
}

fn stamp(path: &Path) -> Stamp {
    let file = path.symlink_metadata().ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn check_owner(metadata: &Metadata) -> io::Result<()> {
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user can write to it"));
    }
    Ok(())
}

fn read(path: &Path, build_id: &str) -> io::Result<Vec<StoredSite>> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)?;
    let metadata = file.metadata()?;
    check_owner(&metadata)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format::Error::Unknown));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    format::decode(build_id, &bytes).map_err(io::Error::other)
}

/// Another supervisor sees the old file or the new one, never a part.
fn write(folder: &Path, path: &Path, build_id: &str, sites: &[Rc<StoredSite>]) -> io::Result<()> {
    let sites = Vec::from_iter(sites.iter().map(Rc::as_ref));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(format::encode(build_id, &sites)?.as_bytes())?;
    Ok(file.persist(path).map(drop)?)
}

fn path_in(folder: &Path, build_id: &str) -> PathBuf {
    folder.join(build_id).with_extension(EXTENSION)
}

impl Store {
    /// Creates the folder if need be.
    pub fn open(folder: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        check_owner(&folder.metadata()?)?;
        Ok(Self {
            folder: folder.into(),
            entries: FxHashMap::default(),
            warnings: Vec::new(),
        })
    }

    fn entry(&mut self, build_id: &str) -> &mut Entry {
        if self.entries.len() >= MAX_CACHED && !self.entries.contains_key(build_id) {
            self.save();
            self.entries.clear();
        }
        let path = path_in(&self.folder, build_id);
        let entry = self.entries.entry(build_id.into()).or_default();
        let stamp = stamp(&path);
        if !entry.changed && entry.stamp != stamp {
            let sites = stamp.map_or(Ok(Vec::new()), |_| read(&path, build_id));
            let sites = sites.unwrap_or_else(|error| {
                let warning = format!("ignoring the profile {path:?}: {error}");
                self.warnings.push(warning);
                Vec::new()
            });
            let sites = sites.into_iter().take(UP_MAX_TRACES as usize);
            entry.sites = sites.map(Rc::new).collect();
            entry.stamp = stamp;
        }
        entry
    }

    pub(crate) fn sites(&mut self, build_id: &str) -> Vec<Rc<StoredSite>> {
        self.entry(build_id).sites.clone()
    }

    pub(crate) fn put(&mut self, build_id: &str, site: StoredSite) {
        let entry = self.entry(build_id);
        entry.sites.retain(|old| old.place() != site.place());
        entry.sites.insert(0, Rc::new(site));
        entry.sites.truncate(UP_MAX_TRACES as usize);
        let mut stretches = 0;
        entry.sites.retain(|site| {
            stretches += site.stretches();
            stretches <= MAX_STRETCHES
        });
        entry.changed = true;
    }

    pub(crate) fn remove(&mut self, build_id: &str, place: (&str, u64)) {
        let entry = self.entry(build_id);
        let before = entry.sites.len();
        entry.sites.retain(|site| site.place() != place);
        entry.changed |= entry.sites.len() < before;
    }

    /// For a site that was read back but does not fit its program's code.
    pub(crate) fn reject(&mut self, build_id: &str, site: &StoredSite) {
        let path = path_in(&self.folder, build_id);
        let warning = format!("ignoring part of the profile {path:?}: it is of other code");
        self.warnings.push(warning);
        self.remove(build_id, site.place());
    }

    pub fn has_unsaved(&self) -> bool {
        self.entries.values().any(|entry| entry.changed)
    }

    /// Writes what has changed. A failure becomes a warning.
    pub fn save(&mut self) {
        if !self.has_unsaved() {
            return;
        }
        for (build_id, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.changed) {
            let path = path_in(&self.folder, build_id);
            if let Err(error) = write(&self.folder, &path, build_id, &entry.sites) {
                let warning = format!("cannot store the profile {path:?}: {error}");
                self.warnings.push(warning);
            }
            entry.changed = false;
            entry.stamp = stamp(&path);
        }
        self.prune();
    }

    fn prune(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files = Vec::from_iter(entries.filter_map(|entry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            let newest_first = Reverse(metadata.modified().ok()?);
            (path.extension()? == EXTENSION).then_some((newest_first, metadata.len(), path))
        }));
        files.sort();
        let mut bytes = 0;
        for (newer, (_, size, path)) in files.into_iter().enumerate() {
            bytes += size;
            if newer >= MAX_FILES || bytes > MAX_FOLDER_BYTES {
                // Another supervisor may have been first.
                let _ = fs::remove_file(path);
            }
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::time::SystemTime;

    use super::super::format::tests::site;
    use super::*;

    fn with_one_profile() -> (tempfile::TempDir, Store, PathBuf) {
        let top = tempfile::tempdir().unwrap();
        let mut store = Store::open(&top.path().join("profiles")).unwrap();
        store.put("ab", site(1));
        store.save();
        let path = path_in(&store.folder, "ab");
        (top, store, path)
    }

    fn offsets(store: &mut Store) -> Vec<u64> {
        store.sites("ab").iter().map(|site| site.offset).collect()
    }

    #[test]
    fn two_supervisors_see_each_others_sites() {
        let (_top, mut one, _) = with_one_profile();
        let mut other = Store::open(&one.folder).unwrap();
        for offset in [2, 3, 2] {
            other.put("ab", site(offset));
        }
        other.remove("ab", site(3).place());
        other.save();
        assert_eq!(offsets(&mut one), [2, 1]);
        assert_eq!(one.take_warnings(), [""; 0]);
    }

    #[test]
    fn a_bad_file_gets_one_warning_and_is_replaced() {
        let (_top, mut store, path) = with_one_profile();
        fs::write(&path, "rubbish").unwrap();
        assert!(offsets(&mut store).is_empty() && offsets(&mut store).is_empty());
        let warnings = store.take_warnings();
        assert!(matches!(&warnings[..], [one] if one.ends_with("it is not a profile")));
        store.put("ab", site(2));
        store.save();
        assert_eq!(offsets(&mut Store::open(&store.folder).unwrap()), [2]);
    }

    #[test]
    fn what_others_can_write_is_not_trusted() {
        let (_top, store, path) = with_one_profile();
        fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
        assert!(offsets(&mut Store::open(&store.folder).unwrap()).is_empty());
        fs::set_permissions(&store.folder, Permissions::from_mode(0o777)).unwrap();
        assert!(Store::open(&store.folder).is_err());
    }

    #[test]
    fn the_oldest_profile_makes_room() {
        let (_top, mut store, path) = with_one_profile();
        let old = File::create(path_in(&store.folder, "cd")).unwrap();
        old.set_len(MAX_FOLDER_BYTES).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        store.put("ab", site(2));
        store.save();
        assert!(path.exists() && !path_in(&store.folder, "cd").exists());
    }
}
