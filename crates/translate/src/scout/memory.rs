//! A private copy of the program's memory, in which a byte may be unknown.

use rustc_hash::FxHashMap;
use underpass_abi::{PAGE_SIZE, Page, zeroed_page};

use super::input::Program;

const SIZE: usize = PAGE_SIZE as usize;

struct Copy {
    bytes: Box<Page>,
    /// By byte. Most pages have no unknown byte, and so need no list.
    unknown: Option<Box<[bool; SIZE]>>,
}

impl Copy {
    fn forget(&mut self, part: std::ops::Range<usize>) {
        self.unknown.get_or_insert_with(|| Box::new([false; SIZE]))[part].fill(true);
    }
}

pub struct Memory<'a> {
    pub program: &'a mut dyn Program,
    pages: FxHashMap<u64, Copy>,
}

impl<'a> Memory<'a> {
    pub fn new(program: &'a mut dyn Program) -> Self {
        Self {
            program,
            pages: FxHashMap::default(),
        }
    }

    /// Calls `each` with every page that the range touches, the part of the page, and the part of
    /// the range.
    fn pieces(
        &mut self,
        address: u64,
        size: usize,
        mut each: impl FnMut(&mut Copy, std::ops::Range<usize>, std::ops::Range<usize>),
    ) {
        let mut done = 0;
        while done < size {
            let at = address.wrapping_add(done as u64);
            let offset = (at % PAGE_SIZE) as usize;
            let length = (size - done).min(SIZE - offset);
            let start = at - offset as u64;
            let page = self.pages.entry(start).or_insert_with(|| {
                let mut copy = Copy {
                    bytes: zeroed_page(),
                    unknown: None,
                };
                if !self.program.data(start, &mut copy.bytes) {
                    copy.forget(0..SIZE);
                }
                copy
            });
            each(page, offset..offset + length, done..done + length);
            done += length;
        }
    }

    /// Fills `bytes`, if all of them are known.
    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let mut known = true;
        self.pieces(address, bytes.len(), |page, part, range| {
            known &= (page.unknown.as_ref()).is_none_or(|it| !it[part.clone()].contains(&true));
            bytes[range].copy_from_slice(&page.bytes[part]);
        });
        known.then_some(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) {
        self.pieces(address, bytes.len(), |page, part, range| {
            if let Some(unknown) = &mut page.unknown {
                unknown[part.clone()].fill(false);
            }
            page.bytes[part].copy_from_slice(&bytes[range]);
        });
    }

    pub fn forget(&mut self, address: u64, size: usize) {
        self.pieces(address, size, |page, part, _| page.forget(part));
    }

    pub fn load(&mut self, address: Option<u64>, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address?, bytes.get_mut(..size)?)?;
        Some(u64::from_le_bytes(bytes))
    }

    /// A store to an unknown address is lost.
    pub fn store(&mut self, address: Option<u64>, size: usize, value: Option<u64>) {
        match (address, value) {
            (Some(address), Some(value)) if size <= 8 => {
                self.write(address, &value.to_le_bytes()[..size]);
            }
            (Some(address), _) => self.forget(address, size),
            (None, _) => {}
        }
    }
}
