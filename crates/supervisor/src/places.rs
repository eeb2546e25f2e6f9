//! Names for sites. Reading a file's symbols is dear, so it is put off, and done once for many sites.

use std::fs::File;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;
use underpass_abi::SYSCALL_SIZE;
use underpass_symbols::{Layout, Location, Mapping, symbols_at};

const MAX_SYMBOLS: usize = 20_000;

/// The files of a process's sites, kept open so that they can be read after it has ended.
pub type Files = FxHashMap<String, Rc<File>>;

#[derive(Default)]
pub struct Places {
    files: FxHashMap<String, Weak<File>>,
    /// By a file's id and an offset in it.
    symbols: FxHashMap<(String, u64), String>,
}

impl Places {
    pub fn keep_open(&mut self, pid: u32, mapping: &Mapping, files: &mut Files) {
        if files.contains_key(&mapping.id) {
            return;
        }
        self.files.retain(|_, file| file.strong_count() > 0);
        let shared = self.files.get(&mapping.id).and_then(Weak::upgrade);
        if let Some(file) = shared.or_else(|| mapping.open(pid).map(Rc::new)) {
            self.files.insert(mapping.id.clone(), Rc::downgrade(&file));
            files.insert(mapping.id.clone(), file);
        }
    }

    /// Each site is named after its instruction, which comes before its address.
    pub fn locate(&mut self, sites: &[u64], layout: &Layout, files: &Files) -> Vec<Location> {
        if self.symbols.len() > MAX_SYMBOLS {
            self.symbols.clear();
        }
        let places = Vec::from_iter(sites.iter().map(|site| {
            let address = site.wrapping_sub(SYSCALL_SIZE);
            let mapping = layout.holding(address);
            (mapping, mapping.map_or(address, |it| it.offset_of(address)))
        }));
        for (id, file) in files {
            let within = places
                .iter()
                .filter(|it| it.0.is_some_and(|it| it.id == *id));
            let mut offsets = Vec::from_iter(within.map(|it| it.1));
            offsets.retain(|&offset| !self.symbols.contains_key(&(id.clone(), offset)));
            let found = (!offsets.is_empty()).then(|| symbols_at(file, &offsets));
            let mut found = found.flatten().into_iter().flatten();
            for offset in offsets {
                let symbol = found
                    .next()
                    .flatten()
                    .unwrap_or_else(|| format!("{offset:#x}"));
                self.symbols.insert((id.clone(), offset), symbol);
            }
        }
        let unmapped = if layout.mappings().is_empty() {
            "[unknown]"
        } else {
            "[anonymous]"
        };
        let location = |(mapping, offset): (Option<&Mapping>, u64)| {
            let symbol = mapping.and_then(|it| self.symbols.get(&(it.id.clone(), offset)));
            Location {
                object: mapping.map_or(unmapped, |it| &it.name).into(),
                symbol: symbol.cloned().unwrap_or_else(|| format!("{offset:#x}")),
            }
        };
        places.into_iter().map(location).collect()
    }
}
