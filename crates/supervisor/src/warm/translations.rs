//! A file with the books of one profile, so that a later run need not translate again.
//!
//! It has the length and the hash of its index, the index, and the books, each of which is read only
//! when its site is hot. It is void for any other executable of ours, and for any other profile.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

use borsh::{BorshDeserialize, BorshSerialize};
use underpass_symbols::executable_id;
use xxhash_rust::xxh3::xxh3_64;

use super::{FileAddress, folder};

const VERSION: u32 = 2;
const HEAD_BYTES: u64 = 16;
const MAX_INDEX_BYTES: u64 = 1 << 20;

static OWN_ID: LazyLock<Option<String>> = LazyLock::new(|| executable_id(std::process::id()));

#[derive(BorshSerialize, BorshDeserialize)]
struct Index {
    version: u32,
    maker: String,
    profile_hash: u64,
    /// The profile's sites, each with the length and the hash of its book. No book has length 0.
    sites: Vec<(FileAddress, u64, u64)>,
}

/// One book in the file.
#[derive(Clone)]
pub struct Blob {
    file: Rc<File>,
    offset: u64,
    pub length: u64,
    hash: u64,
}

impl Blob {
    pub fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.length as usize];
        self.file.read_exact_at(&mut bytes, self.offset).ok()?;
        (xxh3_64(&bytes) == self.hash).then_some(bytes)
    }
}

/// The sites of the profile whose file holds `profile`, if the translations are of that.
pub fn open(path: &Path, profile: &[u8]) -> Option<Vec<(FileAddress, Option<Blob>)>> {
    let (file, size) = folder::open(path).ok()?;
    let mut head = [0; HEAD_BYTES as usize];
    file.read_exact_at(&mut head, 0).ok()?;
    let (length, hash): (u64, u64) = borsh::from_slice(&head).ok()?;
    let mut index = vec![0; (length <= MAX_INDEX_BYTES).then_some(length)? as usize];
    file.read_exact_at(&mut index, HEAD_BYTES).ok()?;
    (xxh3_64(&index) == hash).then_some(())?;
    let index: Index = borsh::from_slice(&index).ok()?;
    let expected = (VERSION, OWN_ID.as_ref()?, xxh3_64(profile));
    ((index.version, &index.maker, index.profile_hash) == expected).then_some(())?;

    let (file, mut end) = (Rc::new(file), HEAD_BYTES + length);
    let site = |(place, length, hash): (FileAddress, u64, u64)| {
        let offset = end;
        end = end.checked_add(length).filter(|&end| end <= size)?;
        let blob = Blob {
            file: Rc::clone(&file),
            offset,
            length,
            hash,
        };
        Some((place, (length > 0).then_some(blob)))
    };
    index.sites.into_iter().map(site).collect()
}

/// A site without a book has no bytes.
pub fn write(path: &Path, profile: &[u8], books: &[(FileAddress, Vec<u8>)]) -> io::Result<()> {
    let Some(maker) = OWN_ID.clone() else {
        return Ok(());
    };
    let site = |(place, bytes): &(FileAddress, Vec<u8>)| {
        (place.clone(), bytes.len() as u64, xxh3_64(bytes))
    };
    let index = borsh::to_vec(&Index {
        version: VERSION,
        maker,
        profile_hash: xxh3_64(profile),
        sites: books.iter().map(site).collect(),
    })?;
    let head = borsh::to_vec(&(index.len() as u64, xxh3_64(&index)))?;
    let mut parts = vec![&head[..], &index];
    parts.extend(books.iter().map(|(_, bytes)| &bytes[..]));
    folder::write(path, &parts)
}
