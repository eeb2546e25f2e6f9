//! Makes a book serve a process whose files lie at other addresses.

use std::ops::Range;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use underpass_symbols::{Layout, Mapping};
use underpass_translate::{Relocation, can_move, relocate};

use super::{Book, Entry, Fragment, Key, Walk};

/// A mapping of code.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Object {
    pub id: String,
    pub start: u64,
    pub length: u64,
    /// Within its file.
    pub offset: u64,
}

impl From<&Mapping> for Object {
    fn from(mapping: &Mapping) -> Self {
        Self {
            id: mapping.id.clone(),
            start: mapping.addresses.start,
            length: mapping.addresses.end - mapping.addresses.start,
            offset: mapping.offset,
        }
    }
}

impl Object {
    pub fn addresses(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.length)
    }

    fn displacement(&self, layout: &Layout) -> Option<i64> {
        let is_same = |it: &&Mapping| it.id == self.id && it.offset == self.offset;
        let mapping = layout.mappings().iter().find(is_same)?;
        let distance = mapping.addresses.start.wrapping_sub(self.start) as i64;
        (distance == 0 || can_move(&self.addresses())).then_some(distance)
    }
}

struct Move<'a> {
    objects: &'a [Object],
    displacements: &'a [i64],
}

impl Move<'_> {
    fn address(&self, address: u64) -> u64 {
        let holds = |it: &Object| address.wrapping_sub(it.start) < it.length;
        let position = self.objects.iter().position(holds);
        address.wrapping_add_signed(position.map_or(0, |it| self.displacements[it]))
    }

    fn walk(&self, walk: &Walk) -> Walk {
        let stretches = walk.stretches.iter();
        Walk {
            context: walk.context,
            stretches: stretches
                .map(|&(ip, count)| (self.address(ip), count))
                .collect(),
            next: walk.next.map(|ip| self.address(ip)),
        }
    }

    fn key(&self, mut key: Key) -> Key {
        (key.ip, key.target) = (self.address(key.ip), self.address(key.target));
        key
    }

    fn fragment(&self, old: &Fragment) -> Option<Fragment> {
        let fields = old.relocations.as_ref()?.iter();
        let fields = Vec::from_iter(fields.map(|&(offset, object)| Relocation { offset, object }));
        let mut new = old.clone();
        (new.id, new.key) = (Default::default(), self.key(old.key));
        relocate(&mut new.code, &fields, self.displacements)?;
        let points = new.points.iter_mut().map(|point| &mut point.ip);
        let ranges = new.ranges.iter_mut().map(|range| &mut range.0);
        for address in points.chain(ranges) {
            *address = self.address(*address);
        }
        Some(new)
    }
}

impl Book {
    /// How far each object lies from where the book has it. `None` if one is missing, or is stuck.
    pub fn displacements(&self, layout: &Layout) -> Option<Vec<i64>> {
        let objects = self.objects.iter();
        objects.map(|object| object.displacement(layout)).collect()
    }

    /// Leaves out the fragments that cannot move.
    pub fn moved(&self, displacements: &[i64]) -> Self {
        let objects = &self.objects[..];
        let by = Move {
            objects,
            displacements,
        };
        let moved = |object: &Object| Object {
            start: by.address(object.start),
            ..object.clone()
        };
        let mut book = Self {
            path_ns: self.path_ns,
            leaks: self.leaks,
            objects: objects.iter().map(moved).collect(),
            walks: self.walks.iter().map(|walk| by.walk(walk)).collect(),
            waiting: Vec::from_iter(self.waiting.iter().map(|it| (by.key(it.0), it.1))),
            ..Self::new(by.address(self.ip), self.nr)
        };
        for (caller, return_address) in self.contexts.calls() {
            book.contexts.enter(caller, by.address(return_address));
        }
        for entry in &self.entries {
            if let Some(fragment) = by.fragment(&entry.fragment) {
                book.put(Entry {
                    fragment: Rc::new(fragment),
                    is_absorbed: entry.is_absorbed,
                });
            }
        }
        book
    }
}
