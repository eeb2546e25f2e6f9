//! Finds files by the bytes at an offset.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sys::stat::lstat;

use crate::bindings::WALK_MAX_MAGIC;
use crate::engine::{Engine, MAGIC, Mode};
use crate::error::Error;
use crate::printer::Printer;
use crate::walker::{Found, Visitor, Walker, trim_slashes};

pub const MAX_BYTES: usize = WALK_MAX_MAGIC as usize;
/// No read may reach past the largest offset.
pub const MAX_OFFSET: u64 = i64::MAX as u64 - MAX_BYTES as u64;
const INPUT_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug)]
pub struct Options {
    /// From 1 to [`MAX_BYTES`].
    pub magic: Vec<u8>,
    pub offset: u64,
    /// What ends each name, in the list and in the output.
    pub separator: u8,
    pub mode: Mode,
}

struct Search {
    printer: Printer,
    separator: u8,
}

impl Search {
    fn start(options: &Options) -> Result<(Self, Walker), Error> {
        assert!((1..=MAX_BYTES).contains(&options.magic.len()));
        let mut walker = Walker::new(Engine::new(MAGIC, options.mode)?);
        let settings = walker.settings();
        (settings.offset, settings.size) = (options.offset, options.magic.len() as u64);
        for (word, bytes) in settings.magic.iter_mut().zip(options.magic.chunks(8)) {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            *word = u64::from_ne_bytes(padded);
        }
        let search = Self {
            printer: Printer::new(MAGIC.name),
            separator: options.separator,
        };
        Ok((search, walker))
    }

    fn operand(&mut self, walker: &mut Walker, path: &[u8]) -> Result<(), Error> {
        match lstat(path) {
            Ok(status) if status.st_mode & libc::S_IFMT == libc::S_IFDIR => {
                let root = Found {
                    identity: (status.st_dev, status.st_ino),
                    ..Found::default()
                };
                walker.tree(trim_slashes(path), root, self)
            }
            _ => walker.list(path, self),
        }
    }

    fn read_list(&mut self, walker: &mut Walker, list: impl Read) -> Result<(), Error> {
        const LIMIT: u64 = libc::PATH_MAX as u64;
        let mut list = BufReader::with_capacity(INPUT_BYTES, list);
        let mut path = Vec::new();
        loop {
            path.clear();
            let read = list
                .by_ref()
                .take(LIMIT)
                .read_until(self.separator, &mut path);
            if read.map_err(Error::List)? == 0 {
                return Ok(());
            }
            let ended = path.pop_if(|last| *last == self.separator).is_some();
            if !path.is_empty() {
                walker.list(&path, self)?;
            }
            // The rest of a name that was too long.
            if !ended {
                list.skip_until(self.separator).map_err(Error::List)?;
            }
        }
    }
}

/// Searches the named files, and the trees of the named folders. Returns whether all could be read.
pub fn in_trees(operands: &[OsString], options: &Options) -> Result<bool, Error> {
    let (mut search, mut walker) = Search::start(options)?;
    let outcome = operands
        .iter()
        .try_for_each(|path| search.operand(&mut walker, path.as_bytes()))
        .and_then(|()| walker.finish_list(&mut search));
    search.printer.finish(outcome)
}

/// The same for the files that `list` names. Folders in it are passed over.
pub fn in_list(list: impl Read, options: &Options) -> Result<bool, Error> {
    let (mut search, mut walker) = Search::start(options)?;
    let outcome = search
        .read_list(&mut walker, list)
        .and_then(|()| walker.finish_list(&mut search));
    search.printer.finish(outcome)
}

impl Visitor for Search {
    fn file(&mut self, path: &[u8], _: Found) -> Result<(), Error> {
        self.printer.line(b"", path, self.separator)
    }

    fn failed(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        self.printer.cannot("read", path, error)
    }

    fn leave(&mut self, path: &[u8], error: Option<Errno>) -> Result<(), Error> {
        error.map_or(Ok(()), |it| self.printer.cannot("read directory", path, it))
    }

    fn lost(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        self.printer.cannot("return from", path, error)
    }
}
