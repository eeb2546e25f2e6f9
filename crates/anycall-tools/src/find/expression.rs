//! An expression, and what it does with one file.

use std::ffi::{CString, c_int};
use std::ops::RangeInclusive;

use super::entry::{Entry, is_folder};
use super::permissions::Permissions;
use crate::bindings::walk_record;
use crate::error::Error;

pub const NS_PER_SECOND: i128 = 1_000_000_000;

pub enum Expression {
    /// With no parts, it is true.
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Name(Pattern),
    Path(Pattern),
    /// Each is the `S_IFMT` bits of a mode.
    Kinds(Vec<u32>),
    Status(Test),
    Empty,
    Prune,
    /// With the byte that ends the path.
    Print(u8),
}

pub enum Test {
    /// In units of this many bytes, rounded up.
    Size(u64, RangeInclusive<i128>),
    /// In nanoseconds since 1970.
    Modified(RangeInclusive<i128>),
    User(u32),
    Permissions(Permissions),
}

pub struct Pattern {
    text: CString,
    flags: c_int,
    /// What every match ends with. Comparing it spares most names the call of fnmatch.
    ending: Vec<u8>,
}

pub fn modified_ns(status: &walk_record) -> i128 {
    i128::from(status.seconds) * NS_PER_SECOND + i128::from(status.nanoseconds)
}

impl Pattern {
    pub fn new(text: &[u8], ignores_case: bool) -> Self {
        let is_special = |byte: &u8| ignores_case || !byte.is_ascii() || b"*?[]\\".contains(byte);
        Self {
            text: CString::new(text).unwrap_or_default(),
            flags: if ignores_case { libc::FNM_CASEFOLD } else { 0 },
            ending: text.rsplit(is_special).next().unwrap_or_default().into(),
        }
    }

    fn matches(&self, name: &[u8]) -> bool {
        // SAFETY: both strings end with a null.
        let matches = |name: CString| unsafe {
            libc::fnmatch(self.text.as_ptr(), name.as_ptr(), self.flags) == 0
        };
        name.ends_with(&self.ending) && CString::new(name).is_ok_and(matches)
    }
}

impl Test {
    fn holds(&self, status: &walk_record) -> bool {
        match self {
            Self::Size(unit, range) => range.contains(&status.amount.div_ceil(*unit).into()),
            Self::Modified(range) => range.contains(&modified_ns(status)),
            Self::User(user) => status.user == *user,
            Self::Permissions(wanted) => wanted.matches(status.mode.into(), is_folder(status)),
        }
    }
}

impl Expression {
    pub fn apply(&self, entry: &mut Entry<'_>) -> Result<bool, Error> {
        Ok(match self {
            Self::All(parts) | Self::Any(parts) => {
                let decisive = matches!(self, Self::Any(_));
                for part in parts {
                    if part.apply(entry)? == decisive {
                        return Ok(decisive);
                    }
                }
                !decisive
            }
            Self::Not(inner) => !inner.apply(entry)?,
            Self::Name(pattern) => pattern.matches(entry.name()),
            Self::Path(pattern) => pattern.matches(entry.path),
            Self::Kinds(kinds) => kinds.contains(&entry.kind()?),
            Self::Status(test) => entry.status()?.is_some_and(|status| test.holds(&status)),
            Self::Empty => entry.is_empty()?,
            Self::Prune => {
                entry.is_pruned = true;
                true
            }
            Self::Print(end) => entry.printer.line(b"", entry.path, *end).map(|()| true)?,
        })
    }
}
