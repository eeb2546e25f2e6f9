//! What is known of each program: in memory, and in a folder of profiles named by build id.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use underpass_abi::sys::UP_MAX_TRACES;
use underpass_symbols::Mapping;

use super::folder::{self, Folder, Stamp};
use super::format::{self, StoredSite};
use super::translations::{self, Blob};
use super::{FileAddress, paths};
use crate::book::{Book, SharedBook};

pub const PROFILES_PATH: &str = "/var/lib/underpass/profiles";

/// Past this the sites of a profile go, the oldest first.
const MAX_STRETCHES: usize = 200_000;
const MAX_CACHED: usize = 64;
/// The instructions that it takes to read and move one byte of a book.
const INSTRUCTIONS_PER_BYTE: f64 = 10.0;

/// A site, in as many of its three forms as have been needed.
struct Known {
    place: FileAddress,
    book: Option<SharedBook>,
    paths: Option<Rc<StoredSite>>,
    blob: Option<Blob>,
    /// Its book has changed since the other two were made.
    is_newer: bool,
}

#[derive(Default)]
struct Entry {
    stamp: Stamp,
    /// The profile's file, until the paths of its sites are needed.
    unparsed: Option<Vec<u8>>,
    /// The latest to change comes first.
    sites: Vec<Known>,
    changed: bool,
    /// The sites that have been removed since it was saved.
    removed: Vec<FileAddress>,
}

pub(crate) enum Found {
    /// With the instructions that reading it took.
    Book(SharedBook, f64),
    Paths(Rc<StoredSite>),
    /// Reading its book would take this many instructions.
    TooDear(f64),
}

/// One for all the supervisors of a thread.
pub type SharedStore = Rc<RefCell<Store>>;

pub struct Store {
    folder: Option<Folder>,
    entries: FxHashMap<String, Entry>,
    warnings: Vec<String>,
}

fn place_of(book: &Book) -> Option<FileAddress> {
    let object = book
        .objects
        .first()
        .filter(|it| it.addresses().contains(&book.ip))?;
    Some((object.id.clone(), book.ip - object.start + object.offset))
}

impl Known {
    fn at(place: FileAddress) -> Self {
        Self {
            place,
            book: None,
            paths: None,
            blob: None,
            is_newer: false,
        }
    }
}

impl Entry {
    fn read(folder: &Folder, id: &str) -> io::Result<Self> {
        let profile = folder::read(&folder.profile(id))?;
        let mut entry = Self::default();
        if let Some(sites) = translations::open(&folder.translations(id), &profile) {
            let known = |(place, blob)| Known {
                blob,
                ..Known::at(place)
            };
            entry.sites = sites.into_iter().map(known).collect();
            entry.unparsed = Some(profile);
        } else {
            let sites = format::decode(id, &profile).map_err(io::Error::other)?;
            let known = |site: StoredSite| Known {
                paths: Some(Rc::new(site.clone())),
                ..Known::at(site.place())
            };
            entry.sites = sites.into_iter().map(known).collect();
        }
        entry.sites.truncate(UP_MAX_TRACES as usize);
        Ok(entry)
    }

    fn parse(&mut self, id: &str) {
        let sites = self
            .unparsed
            .take()
            .and_then(|it| format::decode(id, &it).ok());
        for site in sites.into_iter().flatten() {
            let place = site.place();
            if let Some(known) = self.sites.iter_mut().find(|it| it.place == place) {
                known.paths = Some(Rc::new(site));
            }
        }
    }

    /// Takes in what another supervisor has saved since this was read.
    fn merge(&mut self, mut saved: Self) {
        self.sites.retain(|known| known.is_newer);
        saved.sites.retain(|theirs| {
            let mut ours = self.sites.iter().map(|it| &it.place).chain(&self.removed);
            ours.all(|place| *place != theirs.place)
        });
        self.sites.append(&mut saved.sites);
        self.sites.truncate(UP_MAX_TRACES as usize);
        self.unparsed = saved.unparsed;
    }

    fn write(&mut self, folder: &Folder, id: &str) -> io::Result<()> {
        if self.sites.iter().any(|known| !known.is_newer) {
            self.parse(id);
        }
        self.unparsed = None;
        let (mut sites, mut books, mut stretches) = (Vec::new(), Vec::new(), 0);
        for known in &mut self.sites {
            let book = known.book.as_ref().map(|book| book.borrow());
            if std::mem::take(&mut known.is_newer) {
                known.paths = book.as_deref().and_then(paths::stored).map(Rc::new);
                known.blob = None;
            }
            stretches += known.paths.as_ref().map_or(0, |it| it.stretches());
            if let Some(paths) = known
                .paths
                .as_deref()
                .filter(|_| stretches <= MAX_STRETCHES)
            {
                let bytes = known.blob.as_ref().and_then(Blob::read);
                let bytes = bytes.or_else(|| book.map(|book| book.to_bytes()));
                sites.push(paths);
                books.push((known.place.clone(), bytes.unwrap_or_default()));
            }
        }
        let profile = format::encode(id, &sites)?;
        folder::write(&folder.profile(id), &[profile.as_bytes()])?;
        translations::write(&folder.translations(id), profile.as_bytes(), &books)
    }
}

impl Store {
    /// Creates the folder if need be.
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            folder: Some(Folder::open(folder)?),
            ..Self::in_memory()
        })
    }

    pub(crate) fn in_memory() -> Self {
        Self {
            folder: None,
            entries: FxHashMap::default(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    fn entry(&mut self, id: &str) -> &mut Entry {
        if self.entries.len() >= MAX_CACHED && !self.entries.contains_key(id) {
            self.save();
            self.entries.clear();
        }
        let entry = self.entries.entry(id.into()).or_default();
        let Some(folder) = self
            .folder
            .as_ref()
            .filter(|_| !entry.changed && Mapping::lasts(id))
        else {
            return entry;
        };
        let path = folder.profile(id);
        let stamp = folder::stamp(&path);
        if entry.stamp != stamp {
            let read = stamp.map(|_| Entry::read(folder, id)).transpose();
            let warn =
                |error| (self.warnings).push(format!("ignoring the profile {path:?}: {error}"));
            *entry = read.map_err(warn).ok().flatten().unwrap_or_default();
            entry.stamp = stamp;
        }
        entry
    }

    pub(crate) fn places(&mut self, id: &str) -> Vec<FileAddress> {
        self.entry(id)
            .sites
            .iter()
            .map(|it| it.place.clone())
            .collect()
    }

    /// The size of the stored book for `place`, if that and a smaller one have yet to be read.
    pub(crate) fn bytes_if_not_least(&mut self, id: &str, place: &FileAddress) -> Option<usize> {
        let unread = self.entry(id).sites.iter().filter(|it| it.book.is_none());
        let mut sizes = unread.filter_map(|it| Some((&it.place, it.blob.as_ref()?.length)));
        let (_, own) = sizes.clone().find(|it| it.0 == place)?;
        sizes.any(|(_, other)| other < own).then_some(own as usize)
    }

    /// Stored translations serve only if `translated`, and if reading them takes at most `budget`
    /// instructions.
    pub(crate) fn find(
        &mut self,
        id: &str,
        place: &FileAddress,
        translated: bool,
        budget: f64,
    ) -> Option<Found> {
        let entry = self.entry(id);
        let position = entry.sites.iter().position(|known| known.place == *place)?;
        let (known, mut instructions) = (&mut entry.sites[position], 0.0);
        if let Some(blob) = known
            .blob
            .as_ref()
            .filter(|_| translated && known.book.is_none())
        {
            instructions = blob.length as f64 * INSTRUCTIONS_PER_BYTE;
            if instructions > budget {
                return Some(Found::TooDear(instructions));
            }
            let book = blob.read().and_then(|bytes| Book::from_bytes(&bytes));
            known.book = book.map(|book| Rc::new(RefCell::new(book)));
        }
        if let Some(book) = &known.book {
            return Some(Found::Book(Rc::clone(book), instructions));
        }
        entry.parse(id);
        entry.sites[position].paths.clone().map(Found::Paths)
    }

    /// Whether another process has left a book for the same site, which is not known to be smaller.
    pub(crate) fn has_better(&mut self, id: &str, book: &SharedBook) -> bool {
        let (place, size) = (place_of(&book.borrow()), book.borrow().size());
        let mut sites = self.entry(id).sites.iter();
        let known = sites.find(|known| Some(&known.place) == place.as_ref());
        let is_better = |it: &SharedBook| !Rc::ptr_eq(it, book) && it.borrow().size() >= size;
        known.is_some_and(|known| known.book.as_ref().map_or(known.blob.is_some(), is_better))
    }

    /// For a book that has grown.
    pub(crate) fn put(&mut self, id: &str, book: &SharedBook) {
        let Some(place) = place_of(&book.borrow()) else {
            return;
        };
        let lasts = self.has_folder() && Mapping::lasts(id);
        let entry = self.entry(id);
        entry.sites.retain(|known| known.place != place);
        let known = Known {
            book: Some(Rc::clone(book)),
            is_newer: true,
            ..Known::at(place)
        };
        entry.sites.insert(0, known);
        entry.sites.truncate(UP_MAX_TRACES as usize);
        entry.changed = lasts;
    }

    /// For a book that has only moved.
    pub(crate) fn replace(&mut self, id: &str, place: &FileAddress, book: &SharedBook) {
        let mut sites = self.entry(id).sites.iter_mut();
        if let Some(known) = sites.find(|known| known.place == *place) {
            known.book = Some(Rc::clone(book));
        }
    }

    pub(crate) fn remove(&mut self, id: &str, book: &Book) {
        place_of(book).inspect(|place| self.remove_at(id, place));
    }

    fn remove_at(&mut self, id: &str, place: &FileAddress) {
        let lasts = self.has_folder() && Mapping::lasts(id);
        let entry = self.entry(id);
        let before = entry.sites.len();
        entry.sites.retain(|known| known.place != *place);
        if lasts && entry.sites.len() < before {
            entry.changed = true;
            entry.removed.push(place.clone());
        }
    }

    /// For a site that was read back but does not fit its program's code.
    pub(crate) fn reject(&mut self, id: &str, site: &StoredSite) {
        let path = self.folder.as_ref().map(|folder| folder.profile(id));
        let warning = |path| format!("ignoring part of the profile {path:?}: it is of other code");
        self.warnings.extend(path.map(warning));
        self.remove_at(id, &site.place());
    }

    pub fn has_unsaved(&self) -> bool {
        self.entries.values().any(|entry| entry.changed)
    }

    /// Writes what has changed. A failure becomes a warning.
    pub fn save(&mut self) {
        let Some(folder) = self.folder.as_ref().filter(|_| self.has_unsaved()) else {
            return;
        };
        for (id, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.changed) {
            let path = folder.profile(id);
            if folder::stamp(&path) != entry.stamp
                && let Ok(saved) = Entry::read(folder, id)
            {
                entry.merge(saved);
            }
            entry.removed.clear();
            if let Err(error) = entry.write(folder, id) {
                let warning = format!("cannot store the profile {path:?}: {error}");
                self.warnings.push(warning);
            }
            entry.changed = false;
            entry.stamp = folder::stamp(&path);
            folder.prune_after(id);
        }
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File, Permissions};
    use std::os::unix::fs::PermissionsExt;
    use std::path::PathBuf;
    use std::time::SystemTime;

    use super::*;
    use crate::book::{Object, Walk};

    fn site(offset: u64) -> SharedBook {
        let mut book = Book::new(0x1000 + offset, 0);
        book.objects.push(Object {
            id: "ef".into(),
            start: 0x1000,
            length: 0x1000,
            offset: 0,
        });
        book.walks.push(Walk {
            context: 0,
            stretches: vec![(book.ip, 3)],
            next: None,
        });
        Rc::new(RefCell::new(book))
    }

    fn with_one_profile() -> (tempfile::TempDir, Store, PathBuf) {
        let top = tempfile::tempdir().unwrap();
        let mut store = Store::open(top.path()).unwrap();
        store.put("ab", &site(1));
        store.save();
        let path = top.path().join("ab.profile");
        (top, store, path)
    }

    fn offsets(store: &mut Store) -> Vec<u64> {
        store.places("ab").iter().map(|place| place.1).collect()
    }

    #[test]
    fn translations_serve_only_whole_and_with_their_own_profile() {
        let (top, _, path) = with_one_profile();
        let has_book = || {
            let mut store = Store::open(top.path()).unwrap();
            let found = store.find("ab", &("ef".into(), 1), true, f64::INFINITY);
            matches!(found.unwrap(), Found::Book(..))
        };
        assert!(has_book());
        let translations = top.path().join(".translations/ab.bin");
        let whole = fs::read(&translations).unwrap();
        for position in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[position] ^= 1;
            fs::write(&translations, damaged).unwrap();
            assert!(!has_book(), "byte {position}");
        }
        fs::write(&translations, whole).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap() + "\n").unwrap();
        assert!(!has_book());
    }

    #[test]
    fn two_supervisors_see_each_others_sites() {
        let (top, mut one, _) = with_one_profile();
        let mut other = Store::open(top.path()).unwrap();
        for offset in [2, 3, 2] {
            other.put("ab", &site(offset));
        }
        other.remove("ab", &site(3).borrow());
        other.save();
        assert_eq!(offsets(&mut one), [2, 1]);
        assert_eq!(one.take_warnings(), [""; 0]);
    }

    #[test]
    fn a_supervisor_keeps_what_another_has_saved_meanwhile() {
        let (top, mut one, _) = with_one_profile();
        let mut other = Store::open(top.path()).unwrap();
        one.put("ab", &site(2));
        one.remove("ab", &site(1).borrow());
        other.put("ab", &site(3));
        other.save();
        one.save();
        assert_eq!(offsets(&mut Store::open(top.path()).unwrap()), [2, 3]);
    }

    #[test]
    fn a_bad_file_gets_one_warning_and_is_replaced() {
        let (top, mut store, path) = with_one_profile();
        fs::write(&path, "rubbish").unwrap();
        assert!(offsets(&mut store).is_empty() && offsets(&mut store).is_empty());
        let warnings = store.take_warnings();
        assert!(matches!(&warnings[..], [one] if one.ends_with("it is not a profile")));
        store.put("ab", &site(2));
        store.save();
        assert_eq!(offsets(&mut Store::open(top.path()).unwrap()), [2]);
    }

    #[test]
    fn what_others_can_write_is_not_trusted() {
        let (top, _, path) = with_one_profile();
        fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
        assert!(offsets(&mut Store::open(top.path()).unwrap()).is_empty());
        fs::set_permissions(top.path(), Permissions::from_mode(0o777)).unwrap();
        assert!(Store::open(top.path()).is_err());
    }

    #[test]
    fn the_oldest_profile_makes_room() {
        let (top, mut store, path) = with_one_profile();
        let old = File::create(top.path().join("cd.profile")).unwrap();
        old.set_len(folder::MAX_PROFILE_BYTES).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        store.put("ab", &site(2));
        store.save();
        assert!(path.exists() && !top.path().join("cd.profile").exists());
    }
}
