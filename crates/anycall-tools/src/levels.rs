//! The folders that a walk is inside.
//!
//! The program holds the innermost few, open. The rest wait here, closed, so that a walk of any
//! depth needs few descriptors.

use std::os::fd::{AsFd, FromRawFd, IntoRawFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::{Whence, lseek};

use crate::bindings::{WALK_LEVEL_BYTES, walk, walk_level};

/// A file's device and inode.
pub type Identity = (u64, u64);

pub const OPEN_FOLDER: OFlag = OFlag::O_DIRECTORY
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

struct Closed {
    /// Where reading goes on, unless it has ended.
    offset: Option<Result<i64, Errno>>,
    unvisited: Box<[u8]>,
}

#[derive(Default)]
pub struct Outer(Vec<Closed>);

/// # Safety
/// The level must be open, and is not to be used again.
unsafe fn take(level: &walk_level) -> OwnedFd {
    // SAFETY: the walk owned it.
    unsafe { OwnedFd::from_raw_fd(level.fd) }
}

impl Outer {
    /// Takes the outer half of the program's levels, of which there must be two or more.
    pub fn set_aside(&mut self, walk: &mut walk) {
        let open = walk.depth as usize + 1;
        let count = open / 2;
        for level in &walk.levels[..count] {
            // SAFETY: it is open, and overwritten below.
            let fd = unsafe { take(level) };
            self.0.push(Closed {
                offset: (level.ended == 0).then(|| lseek(&fd, 0, Whence::SeekCur)),
                unvisited: walk.entries[level.position as usize..level.filled as usize].into(),
            });
        }
        for index in count..open {
            let level = walk.levels[index];
            let start = (index - count) as u32 * WALK_LEVEL_BYTES;
            let unvisited = level.position as usize..level.filled as usize;
            walk.levels[index - count] = walk_level {
                position: start,
                filled: start + unvisited.len() as u32,
                ..level
            };
            walk.entries.copy_within(unvisited, start as usize);
        }
        walk.depth -= count as u32;
        walk.outer_depth = self.0.len() as u64;
    }

    /// Closes the program's last level, which has ended, and gives it the one outside, if `parent`
    /// says that there is one. A failure ends the walk.
    pub fn go_back(&mut self, walk: &mut walk, parent: Option<Identity>) -> Result<(), Errno> {
        // SAFETY: the program leaves its last level open.
        let child = unsafe { take(&walk.levels[0]) };
        let (Some(parent), Some(closed)) = (parent, self.0.pop()) else {
            return Ok(());
        };
        let fd = openat(child.as_fd(), c"..", OPEN_FOLDER, Mode::empty())?;
        let status = fstat(&fd)?;
        // The folder has been moved meanwhile.
        if (status.st_dev, status.st_ino) != parent {
            return Err(Errno::ENOENT);
        }
        if let Some(offset) = closed.offset {
            lseek(&fd, offset?, Whence::SeekSet)?;
        }
        walk.entries[..closed.unvisited.len()].copy_from_slice(&closed.unvisited);
        walk.levels[0] = walk_level {
            fd: fd.into_raw_fd(),
            position: 0,
            filled: closed.unvisited.len() as u32,
            ended: closed.offset.is_none().into(),
        };
        walk.outer_depth = self.0.len() as u64;
        Ok(())
    }
}
