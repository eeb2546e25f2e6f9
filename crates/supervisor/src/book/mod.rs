//! What has been learned of one site, for every process that has its code at the same addresses.
//!
//! A book is only ever a proposal. A process gets a fragment from it once its own code has been
//! compared with the bytes that the fragment was translated from.

mod explore;
mod fragment;
mod moving;
mod walk;

use std::cell::RefCell;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use rustc_hash::FxHashMap;
use underpass_abi::PAGE_SIZE;
use underpass_symbols::Layout;
use underpass_translate::Contexts;

pub use explore::{Cuts, Exploration, Reach, explore};
pub use fragment::{Fragment, Key, Source};
pub use moving::Object;
pub use walk::{Mismatch, Walk};

pub type SharedBook = Rc<RefCell<Book>>;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    pub fragment: Rc<Fragment>,
    /// Another fragment has taken in its paths, so it may never be needed again.
    pub is_absorbed: bool,
}

#[derive(Default)]
pub struct Book {
    pub ip: u64,
    pub nr: u32,
    pub path_ns: Option<f64>,
    /// Since it last grew, most runs of its traces have been seen to leave for lack of a path.
    pub leaks: bool,
    /// The mappings that its code lies in. The first holds the site.
    pub objects: Vec<Object>,
    /// In the order in which they were learned, which also numbered their contexts.
    pub walks: Vec<Walk>,
    /// The walks that an earlier run could not pay for, each with the key of its fragment.
    pub waiting: Vec<(Key, u32)>,
    pub contexts: Contexts,
    entries: Vec<Entry>,
    size: usize,
    positions: FxHashMap<Key, usize>,
    /// By page, the entries that have had code there.
    pages: FxHashMap<u64, Vec<usize>>,
}

impl Book {
    pub fn new(ip: u64, nr: u32) -> Self {
        Self {
            ip,
            nr,
            ..Self::default()
        }
    }

    /// The site's own trace comes first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn get(&self, key: Key) -> Option<Rc<Fragment>> {
        let position = self.positions.get(&key)?;
        Some(Rc::clone(&self.entries[*position].fragment))
    }

    /// Whether its traces would only lose, as they are.
    pub fn is_unfinished(&self) -> bool {
        self.leaks || !self.entries.iter().any(|it| it.fragment.reaches_call())
    }

    /// Takes the place of a fragment with the same key.
    pub fn add(&mut self, fragment: Rc<Fragment>) {
        self.put(Entry {
            fragment,
            is_absorbed: false,
        });
    }

    fn put(&mut self, entry: Entry) {
        self.size += entry.fragment.size as usize;
        let position = *(self.positions.entry(entry.fragment.key)).or_insert(self.entries.len());
        for (start, _) in &entry.fragment.ranges {
            let here = self.pages.entry(start / PAGE_SIZE).or_default();
            if here.last() != Some(&position) {
                here.push(position);
            }
        }
        match self.entries.get_mut(position) {
            Some(earlier) => self.size -= std::mem::replace(earlier, entry).fragment.size as usize,
            None => self.entries.push(entry),
        }
    }

    /// Whether a fragment has the instruction at `ip`. It may miss one at the start of a page.
    fn covers(&self, ip: u64) -> bool {
        let mut here = self.pages.get(&(ip / PAGE_SIZE)).into_iter().flatten();
        here.any(|&position| self.entries[position].fragment.covers(ip))
    }

    pub fn absorb(&mut self, key: Key) {
        if let Some(&position) = self.positions.get(&key) {
            self.entries[position].is_absorbed = true;
        }
    }

    /// A copy that lacks one fragment.
    pub fn without(&self, key: Key) -> Self {
        let mut book = Self {
            path_ns: self.path_ns,
            objects: self.objects.clone(),
            walks: self.walks.clone(),
            contexts: self.contexts.clone(),
            ..Self::new(self.ip, self.nr)
        };
        let others = self.entries.iter().filter(|it| it.fragment.key != key);
        others.for_each(|entry| book.put(entry.clone()));
        book
    }

    /// The instructions of all its fragments.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Returns the addresses in `walk` that the layout lacks.
    pub fn add_objects(&mut self, walk: &Walk, layout: &Layout) -> Vec<u64> {
        let mut missing = Vec::new();
        for address in walk.stretches.iter().map(|it| it.0).chain(walk.next) {
            if !self
                .objects
                .iter()
                .any(|it| it.addresses().contains(&address))
            {
                let mapping = layout.holding(address);
                self.objects.extend(mapping.map(Object::from));
                missing.extend(mapping.is_none().then_some(address));
            }
        }
        missing
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let calls = Vec::from_iter(self.contexts.calls());
        let path_ns = self.path_ns.map(f64::to_bits);
        let head = (self.ip, self.nr, path_ns, self.leaks, calls);
        let mut bytes = Vec::with_capacity(96 * self.size());
        let written = (
            head,
            &self.objects,
            &self.walks,
            &self.waiting,
            &self.entries,
        )
            .serialize(&mut bytes);
        written.expect("memory takes any book");
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        type Head = (u64, u32, Option<u64>, bool, Vec<(u32, u64)>);
        let (head, objects, walks, waiting, entries): (Head, _, _, _, Vec<Entry>) =
            borsh::from_slice(bytes).ok()?;
        let (ip, nr, path_ns, leaks, calls) = head;
        let mut book = Self {
            path_ns: path_ns.map(f64::from_bits),
            leaks,
            objects,
            walks,
            waiting,
            ..Self::new(ip, nr)
        };
        for (caller, return_address) in calls {
            book.contexts.enter(caller, return_address);
        }
        entries.into_iter().for_each(|entry| book.put(entry));
        Some(book)
    }
}
