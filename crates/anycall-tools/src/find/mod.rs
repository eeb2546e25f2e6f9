//! Finds files as GNU find does. The program lists them, and the expression is applied here.

mod entry;
mod expression;
mod parse;
mod permissions;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use self::entry::Entry;
pub use self::parse::Query;
use crate::bindings::walk_settings;
use crate::engine::{Engine, FIND, Mode};
use crate::error::Error;
use crate::printer::Printer;
use crate::walker::{Found, Visitor, Walker};

/// The program takes every file's status while the tests need it of one file in this many. For
/// fewer, a plain call for each is cheaper.
const STATUS_SHARE: u64 = 8;
const MAX_STEP_BYTES: usize = 256;

struct Search<'a> {
    query: &'a Query,
    printer: Printer,
    /// That of the entries that come next.
    depth: u64,
    /// From this depth on, a path may be too long for a plain call.
    long_path_depth: u64,
    /// The latest entries, and how many of them had their status looked at.
    seen: u64,
    looked_at: u64,
}

impl Search<'_> {
    /// Returns whether to go into it, if it is a folder.
    fn visit(&mut self, path: &[u8], found: Found) -> Result<bool, Error> {
        let mut entry = Entry::new(path, found.record, &mut self.printer);
        if self.depth >= self.query.min_depth {
            self.query.expression.apply(&mut entry)?;
        }
        self.seen += 1;
        self.looked_at += u64::from(entry.was_looked_at);
        let goes_in = entry.is_folder() && !entry.is_pruned && self.depth < self.query.max_depth;
        Ok(goes_in && entry.status()?.is_some())
    }

    fn operand(&mut self, walker: &mut Walker, path: &OsString) -> Result<(), Error> {
        let path = path.as_bytes();
        let record = match entry::look_at(path, self.query.probes_folders) {
            Ok(record) => record,
            Err(error) => return self.failed(path, error),
        };
        let found = Found {
            identity: (record.device, record.inode),
            record,
            ..Found::default()
        };
        walker.settings().device = record.device;
        let room = (libc::PATH_MAX as usize).saturating_sub(path.len() + 1);
        (self.depth, self.long_path_depth) = (0, (room / MAX_STEP_BYTES + 1) as u64);
        match entry::is_folder(&record) {
            true => walker.tree(path, found, self),
            false => self.file(path, found),
        }
    }
}

/// Returns whether all could be read.
pub fn run(query: &Query, mode: Mode) -> Result<bool, Error> {
    // SAFETY: there is no other thread. Patterns then take characters as the user's locale does.
    unsafe { libc::setlocale(libc::LC_CTYPE, c"".as_ptr()) };
    let mut walker = Walker::new(Engine::new(FIND, mode)?);
    *walker.settings() = walk_settings {
        one_device: query.one_device.into(),
        max_depth: query.max_depth,
        probes_folders: query.probes_folders.into(),
        stops_in_folders: query.prunes.into(),
        status_depth: if query.needs_status { 0 } else { u64::MAX },
        ..Default::default()
    };
    let mut search = Search {
        query,
        printer: Printer::new(FIND.name),
        depth: 0,
        long_path_depth: 0,
        seen: 0,
        looked_at: 0,
    };
    let outcome = (query.paths.iter()).try_for_each(|path| search.operand(&mut walker, path));
    search.printer.finish(outcome)
}

impl Visitor for Search<'_> {
    fn file(&mut self, path: &[u8], found: Found) -> Result<(), Error> {
        self.visit(path, found).map(drop)
    }

    fn failed(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        self.printer.failed(path, error)
    }

    fn enter(&mut self, path: &[u8], found: Found) -> Result<bool, Error> {
        let goes_in = self.visit(path, found)?;
        self.depth += u64::from(goes_in);
        Ok(goes_in)
    }

    fn adjust(&mut self, settings: &mut walk_settings) {
        if !self.query.needs_status {
            return;
        }
        if self.seen >= STATUS_SHARE * STATUS_SHARE {
            let is_rare = self.looked_at * STATUS_SHARE < self.seen;
            settings.status_depth = if is_rare { u64::MAX } else { 0 };
            (self.seen, self.looked_at) = (0, 0);
        }
        settings.status_depth = settings.status_depth.min(self.long_path_depth);
    }

    fn leave(&mut self, path: &[u8], error: Option<Errno>) -> Result<(), Error> {
        self.depth -= 1;
        error.map_or(Ok(()), |error| self.failed(path, error))
    }

    fn lost(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        self.printer.cannot("return from", path, error)
    }
}
