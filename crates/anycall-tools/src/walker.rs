//! Drives a walk, and tells a visitor what it finds.

use std::ffi::CStr;
use std::mem::offset_of;
use std::os::fd::IntoRawFd;

use nix::errno::Errno;
use nix::fcntl::open;
use nix::sys::stat;
use rustc_hash::FxHashSet;

use crate::bindings::*;
use crate::engine::Engine;
use crate::error::Error;
use crate::levels::{Identity, OPEN_FOLDER, Outer};

const NAME_IN_ENTRY: usize = offset_of!(anycall_dirent, name);
const LENGTH_IN_ENTRY: usize = offset_of!(anycall_dirent, length);

#[derive(Clone, Copy, Default)]
pub struct Found {
    pub identity: Identity,
    pub amount: u64,
    /// A file that has other names.
    pub linked: bool,
    /// For the fields that only find's program fills in.
    pub record: walk_record,
}

pub trait Visitor {
    fn file(&mut self, path: &[u8], found: Found) -> Result<(), Error>;
    fn failed(&mut self, path: &[u8], error: Errno) -> Result<(), Error>;
    /// Returns whether to go in. If so, `leave` follows.
    fn enter(&mut self, _path: &[u8], _: Found) -> Result<bool, Error> {
        Ok(true)
    }
    /// Comes before each run of the program.
    fn adjust(&mut self, _: &mut walk_settings) {}
    /// The amount of files in the current folder that `file` was not called for.
    fn unrecorded(&mut self, _: u64) {}
    /// The error is why the folder could not be read, or not to its end.
    fn leave(&mut self, path: &[u8], error: Option<Errno>) -> Result<(), Error>;
    /// The way back out of a deep folder is lost, and no open folder will be left.
    fn lost(&mut self, path: &[u8], error: Errno) -> Result<(), Error>;
}

/// Where the records have got to.
#[derive(Default)]
struct Trail {
    path: Vec<u8>,
    /// Each folder from the root inwards, with the length of its path.
    folders: Vec<(Identity, usize)>,
    /// The same folders, to notice one that is mounted inside itself.
    ancestors: FxHashSet<Identity>,
    /// How many of the innermost are of no interest. The program had gone in before we knew.
    ignored: usize,
}

pub struct Walker {
    engine: Engine,
    walk: Box<walk>,
    /// The bytes of paths that wait in the entries.
    listed: usize,
}

fn error_of(record: &walk_record) -> Option<Errno> {
    (record.error != 0).then(|| Errno::from_raw(record.error))
}

/// Gives the first record, and the bytes from its tail on. What a brief one leaves out is zero.
fn split_record(records: &[u8]) -> Option<(walk_record, &[u8])> {
    fn split<const SIZE: usize>(records: &[u8]) -> Option<(walk_record, &[u8])> {
        let (head, rest) = records.split_first_chunk::<SIZE>()?;
        let mut bytes = [0; size_of::<walk_record>()];
        bytes[..SIZE].copy_from_slice(head);
        // SAFETY: the bytes are as many as a record, which holds only numbers.
        let record = unsafe { bytes.as_ptr().cast::<walk_record>().read_unaligned() };
        Some((record, rest))
    }
    match u32::from(*records.get(offset_of!(walk_record, kind))?) {
        WALK_NAME => split::<{ offset_of!(walk_record, device) }>(records),
        _ => split::<{ size_of::<walk_record>() }>(records),
    }
}

/// As fts(3) has it, several slashes at the end count as one.
pub fn trim_slashes(mut path: &[u8]) -> &[u8] {
    if path != b"//" {
        while path.ends_with(b"//") {
            path = &path[..path.len() - 1];
        }
    }
    path
}

impl Trail {
    fn follow(&mut self, mut records: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
        while let Some((record, rest)) = split_record(records) {
            let (tail, rest) = rest.split_at(record.tail.into());
            records = rest;

            let length = self.folders.last().map_or(0, |&(_, length)| length);
            self.path.truncate(length);
            if let Some(name) = tail.get(NAME_IN_ENTRY - LENGTH_IN_ENTRY..) {
                if self.path.last().is_some_and(|&last| last != b'/') {
                    self.path.push(b'/');
                }
                let name = CStr::from_bytes_until_nul(name).map_or(name, CStr::to_bytes);
                self.path.extend_from_slice(name);
            }
            self.tell(&record, visitor)?;
        }
        Ok(())
    }

    fn tell(&mut self, record: &walk_record, visitor: &mut impl Visitor) -> Result<(), Error> {
        let found = Found {
            identity: (record.device, record.inode),
            amount: record.amount,
            linked: record.linked != 0,
            record: *record,
        };
        let (kind, error) = (u32::from(record.kind), error_of(record));
        if self.ignored == 0 && matches!(kind, WALK_ENTER | WALK_LEAVE) {
            visitor.unrecorded(record.unrecorded);
        }
        match (kind, error) {
            (WALK_ENTER, _) => return self.enter(found, error, visitor),
            (WALK_LEAVE, _) => return self.leave(error, visitor),
            _ if self.ignored > 0 => {}
            (_, Some(error)) => visitor.failed(&self.path, error)?,
            (_, None) => visitor.file(&self.path, found)?,
        }
        Ok(())
    }

    fn enter(
        &mut self,
        found: Found,
        error: Option<Errno>,
        visitor: &mut impl Visitor,
    ) -> Result<(), Error> {
        if self.ignored == 0
            && !self.ancestors.contains(&found.identity)
            && visitor.enter(&self.path, found)?
        {
            self.ancestors.insert(found.identity);
        } else {
            self.ignored += 1;
        }
        self.folders.push((found.identity, self.path.len()));
        error.map_or(Ok(()), |_| self.leave(error, visitor))
    }

    fn leave(&mut self, error: Option<Errno>, visitor: &mut impl Visitor) -> Result<(), Error> {
        // A list of paths is in no folder.
        let Some((identity, _)) = self.folders.pop() else {
            return Ok(());
        };
        if self.ignored > 0 {
            self.ignored -= 1;
            return Ok(());
        }
        self.ancestors.remove(&identity);
        visitor.leave(&self.path, error)
    }
}

impl Walker {
    pub fn new(engine: Engine) -> Self {
        let layout = std::alloc::Layout::new::<walk>();
        // SAFETY: a walk holds only numbers, and is not empty. A box frees with this layout.
        let walk = unsafe {
            let memory = std::alloc::alloc_zeroed(layout);
            if memory.is_null() {
                std::alloc::handle_alloc_error(layout);
            }
            Box::from_raw(memory.cast())
        };
        Self {
            engine,
            walk,
            listed: 0,
        }
    }

    pub fn settings(&mut self) -> &mut walk_settings {
        &mut self.walk.settings
    }

    fn advance(&mut self, trail: &mut Trail, visitor: &mut impl Visitor) -> Result<u32, Error> {
        let walk = &mut *self.walk;
        let open = &mut walk.levels[..=walk.depth as usize];
        for level in open.iter_mut().rev().take(trail.ignored) {
            (level.position, level.ended) = (level.filled, 1);
        }
        (walk.state, walk.used) = (WALK_GOING, 0);
        visitor.adjust(&mut walk.settings);
        self.engine.run(walk)?;
        trail.follow(&walk.records[..walk.used as usize], visitor)?;
        Ok(walk.state)
    }

    fn start(&mut self, level: walk_level) {
        self.walk.levels[0] = level;
        (self.walk.depth, self.walk.outer_depth) = (0, 0);
    }

    /// Visits the folder at `path`, which is `root`, and all that is in it.
    pub fn tree(
        &mut self,
        path: &[u8],
        root: Found,
        visitor: &mut impl Visitor,
    ) -> Result<(), Error> {
        self.finish_list(visitor)?;
        let opened = open(path, OPEN_FOLDER, stat::Mode::empty());
        let mut trail = Trail {
            path: path.to_vec(),
            ..Trail::default()
        };
        trail.enter(root, opened.as_ref().err().copied(), visitor)?;
        let (Ok(fd), 0) = (opened, trail.ignored) else {
            return Ok(());
        };
        self.start(walk_level {
            fd: fd.into_raw_fd(),
            ..Default::default()
        });

        let mut outer = Outer::default();
        while !trail.folders.is_empty() {
            match self.advance(&mut trail, visitor)? {
                WALK_CRAMPED => outer.set_aside(&mut self.walk),
                WALK_ENDED => {
                    let parent = trail.folders.last().map(|&(identity, _)| identity);
                    if let Err(error) = outer.go_back(&mut self.walk, parent) {
                        return visitor.lost(&trail.path, error);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Has the file at `path` visited, at the latest by [`Self::finish_list`].
    pub fn list(&mut self, path: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
        let objection = match path.len() {
            _ if path.contains(&0) => Some(Errno::EINVAL),
            length => (length >= libc::PATH_MAX as usize).then_some(Errno::ENAMETOOLONG),
        };
        let length = (NAME_IN_ENTRY + path.len() + 1).next_multiple_of(8);
        if objection.is_some() || self.listed + length > self.walk.entries.len() {
            self.finish_list(visitor)?;
        }
        if let Some(error) = objection {
            return visitor.failed(path, error);
        }
        let entry = &mut self.walk.entries[self.listed..][..length];
        entry[LENGTH_IN_ENTRY..][..2].copy_from_slice(&(length as u16).to_ne_bytes());
        entry[offset_of!(anycall_dirent, type_)] = WALK_LISTED as u8;
        entry[NAME_IN_ENTRY..][..path.len()].copy_from_slice(path);
        entry[NAME_IN_ENTRY + path.len()] = 0;
        self.listed += length;
        Ok(())
    }

    pub fn finish_list(&mut self, visitor: &mut impl Visitor) -> Result<(), Error> {
        if self.listed > 0 {
            let filled = std::mem::take(&mut self.listed) as u32;
            self.start(walk_level {
                fd: libc::AT_FDCWD,
                position: 0,
                filled,
                ended: 1,
            });
            let mut trail = Trail::default();
            while self.advance(&mut trail, visitor)? != WALK_ENDED {}
        }
        Ok(())
    }
}
