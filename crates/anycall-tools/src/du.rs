//! Disk usage, as GNU du 9.1 counts and prints it.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sys::stat::{FileStat, lstat};
use rustc_hash::FxHashSet;

use crate::bindings::{WALK_BLOCKS, WALK_BYTES, WALK_INODES};
use crate::engine::{DU, Engine, Mode};
use crate::error::Error;
use crate::human::human;
use crate::levels::Identity;
use crate::printer::Printer;
use crate::walker::{Found, Visitor, Walker, trim_slashes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Allocated,
    Apparent,
    Inodes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    One,
    Kibi,
    Human,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub measure: Measure,
    pub unit: Unit,
    /// Print files, and not only folders.
    pub all: bool,
    pub max_depth: u64,
    pub total: bool,
    pub one_file_system: bool,
    pub mode: Mode,
}

struct Counter {
    options: Options,
    printer: Printer,
    /// The grand total, then that of each folder from the root inwards.
    sums: Vec<u64>,
    /// What may be met twice without being a hard link. GNU du remembers every file for this.
    operands: FxHashSet<Identity>,
    seen: FxHashSet<Identity>,
    number: Vec<u8>,
}

fn is_folder(status: &FileStat) -> bool {
    status.st_mode & libc::S_IFMT == libc::S_IFDIR
}

/// Prints the usage of each operand. Returns whether all of it could be read.
pub fn run(operands: &[OsString], options: Options) -> Result<bool, Error> {
    let mut walker = Walker::new(Engine::new(DU, options.mode)?);
    let operands = operands.iter().map(|path| trim_slashes(path.as_bytes()));
    let operands: Vec<_> = operands.map(|path| (path, lstat(path))).collect();
    let statuses = || operands.iter().flat_map(|(_, status)| status);

    let settings = walker.settings();
    settings.measure = match options.measure {
        Measure::Allocated => WALK_BLOCKS,
        Measure::Apparent => WALK_BYTES,
        Measure::Inodes => WALK_INODES,
    };
    settings.one_device = options.one_file_system.into();
    settings.recorded_depth = match options.all {
        // Any file in a folder may be one that is also named.
        _ if !statuses().all(is_folder) => u64::MAX,
        true => options.max_depth,
        false => 0,
    };
    let mut counter = Counter {
        options,
        printer: Printer::new(DU.name).persistent(),
        sums: vec![0],
        operands: statuses().map(|it| (it.st_dev, it.st_ino)).collect(),
        seen: FxHashSet::default(),
        number: Vec::new(),
    };
    let mut outcome = operands
        .iter()
        .try_for_each(|(path, status)| counter.operand(&mut walker, path, status));
    if options.total && outcome.is_ok() {
        outcome = counter.print(counter.sums[0], b"total");
    }
    counter.printer.finish(outcome)
}

impl Counter {
    fn operand(
        &mut self,
        walker: &mut Walker,
        path: &[u8],
        status: &Result<FileStat, Errno>,
    ) -> Result<(), Error> {
        let status = match status {
            _ if path.is_empty() => return self.printer.complain("invalid zero-length file name"),
            Err(error) => return self.failed(path, *error),
            Ok(status) => status,
        };
        let found = Found {
            identity: (status.st_dev, status.st_ino),
            amount: match self.options.measure {
                Measure::Allocated => (status.st_blocks as u64).wrapping_mul(512),
                Measure::Apparent => status.st_size.max(0) as u64,
                Measure::Inodes => 1,
            },
            ..Found::default()
        };
        if !is_folder(status) {
            return self.file(path, found);
        }
        walker.settings().device = status.st_dev;
        walker.tree(path, found, self)
    }

    fn is_new(&mut self, found: Found) -> bool {
        let may_recur = found.linked || self.operands.contains(&found.identity);
        !may_recur || self.seen.insert(found.identity)
    }

    /// That of whatever is in the innermost open folder. An operand's is 0.
    fn depth(&self) -> u64 {
        self.sums.len() as u64 - 1
    }

    fn add(&mut self, amount: u64) {
        let sum = self.sums.last_mut().expect("the grand total stays");
        *sum = sum.saturating_add(amount);
    }

    fn print(&mut self, amount: u64, path: &[u8]) -> Result<(), Error> {
        self.number.clear();
        match self.options.unit {
            _ if amount == u64::MAX => write!(self.number, "Infinity\t"),
            Unit::One => write!(self.number, "{amount}\t"),
            Unit::Kibi => write!(self.number, "{}\t", amount.div_ceil(1024)),
            Unit::Human => write!(self.number, "{}\t", human(amount)),
        }
        .map_err(Error::Write)?;
        self.printer.line(&self.number, path, b'\n')
    }
}

impl Visitor for Counter {
    fn file(&mut self, path: &[u8], found: Found) -> Result<(), Error> {
        if self.is_new(found) {
            self.add(found.amount);
            if self.depth() == 0 || (self.options.all && self.depth() <= self.options.max_depth) {
                self.print(found.amount, path)?;
            }
        }
        Ok(())
    }

    fn failed(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        self.printer.cannot("access", path, error)
    }

    fn enter(&mut self, _: &[u8], found: Found) -> Result<bool, Error> {
        let is_new = self.is_new(found);
        self.sums.extend(is_new.then_some(found.amount));
        Ok(is_new)
    }

    fn unrecorded(&mut self, amount: u64) {
        self.add(amount);
    }

    fn leave(&mut self, path: &[u8], error: Option<Errno>) -> Result<(), Error> {
        if let Some(error) = error {
            self.printer.cannot("read directory", path, error)?;
        }
        let sum = self.sums.pop().expect("the folder was entered");
        self.add(sum);
        if self.depth() <= self.options.max_depth {
            self.print(sum, path)?;
        }
        Ok(())
    }

    fn lost(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        let sum = self.sums.drain(1..).fold(0, u64::saturating_add);
        self.add(sum);
        self.printer.cannot("return from", path, error)
    }
}
