//! One file, as the tests of an expression see it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::sys::stat::lstat;

use crate::bindings::{WALK_EMPTY, walk_record};
use crate::error::Error;
use crate::printer::Printer;

pub struct Entry<'a> {
    pub path: &'a [u8],
    pub printer: &'a mut Printer,
    pub is_pruned: bool,
    pub was_looked_at: bool,
    record: walk_record,
}

pub fn is_folder(record: &walk_record) -> bool {
    u32::from(record.mode) & libc::S_IFMT == libc::S_IFDIR
}

/// The record that the program would have made, by plain calls.
pub fn look_at(path: &[u8], probes_folders: bool) -> Result<walk_record, Errno> {
    let status = lstat(path)?;
    let mut record = walk_record {
        device: status.st_dev,
        inode: status.st_ino,
        amount: status.st_size as u64,
        seconds: status.st_mtime,
        nanoseconds: status.st_mtime_nsec as u32,
        user: status.st_uid,
        mode: status.st_mode as u16,
        has_status: 1,
        ..Default::default()
    };
    if probes_folders && is_folder(&record) {
        record.emptiness = match fs::read_dir(OsStr::from_bytes(path)) {
            Ok(mut names) => names.next().map_or(WALK_EMPTY, |_| 0),
            Err(error) => error.raw_os_error().unwrap_or(libc::EIO),
        };
    }
    Ok(record)
}

impl<'a> Entry<'a> {
    pub fn new(path: &'a [u8], record: walk_record, printer: &'a mut Printer) -> Self {
        Self {
            path,
            printer,
            is_pruned: false,
            was_looked_at: false,
            record,
        }
    }

    pub fn is_folder(&self) -> bool {
        is_folder(&self.record)
    }

    /// The last part of the path. Only an operand can end with slashes.
    pub fn name(&self) -> &'a [u8] {
        let mut parts = self.path.rsplit(|&byte| byte == b'/');
        parts.find(|part| !part.is_empty()).unwrap_or(b"/")
    }

    /// The `S_IFMT` bits of its mode, or 0 if they cannot be had.
    pub fn kind(&mut self) -> Result<u32, Error> {
        if self.record.mode == 0 {
            self.status()?;
        }
        Ok(u32::from(self.record.mode) & libc::S_IFMT)
    }

    /// A failure is reported once.
    pub fn status(&mut self) -> Result<Option<walk_record>, Error> {
        if !std::mem::replace(&mut self.was_looked_at, true) && self.record.has_status == 0 {
            match look_at(self.path, true) {
                Ok(record) => self.record = record,
                Err(error) => self.printer.failed(self.path, error)?,
            }
        }
        Ok((self.record.has_status != 0).then_some(self.record))
    }

    pub fn is_empty(&mut self) -> Result<bool, Error> {
        Ok(match (self.status()?, self.kind()?) {
            (Some(status), libc::S_IFREG) => status.amount == 0,
            (Some(status), _) if status.emptiness > 0 => {
                self.printer
                    .failed(self.path, Errno::from_raw(status.emptiness))?;
                false
            }
            (status, _) => status.is_some_and(|it| it.emptiness == WALK_EMPTY),
        })
    }
}
