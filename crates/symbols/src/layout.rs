//! Addresses as places in files that are known by their build id, and so hold in any process.

use std::fmt::Write;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::Endianness;
use object::elf::{FileHeader64, NT_GNU_BUILD_ID, NT_GO_BUILD_ID};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use procfs::process::{MMPermissions, MMapPath, Process};

use crate::{MAX_HEADERS, open_regular};

const MAX_MAPPINGS: usize = 1024;
const MAX_NOTE_BYTES: u64 = 64 << 10;
const MAX_NOTE_SEGMENTS: usize = 16;
/// An id in hexadecimal must fit in a file's name.
const ID_BYTES: Range<usize> = 4..101;

struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    id: String,
}

/// The code that a process had mapped at one moment, less the files that have no build id.
#[derive(Default)]
pub struct Layout(Vec<Mapping>);

impl Layout {
    /// Needs root. It is empty for a process that has ended.
    pub fn of(pid: u32) -> Self {
        let maps = Process::new(pid as i32).and_then(|process| process.maps());
        let code = maps.into_iter().flatten();
        let code = code.filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        let mappings = code.take(MAX_MAPPINGS).filter_map(|map| {
            let (start, end) = map.address;
            let id = match map.pathname {
                MMapPath::Path(_) => build_id(format!("/proc/{pid}/map_files/{start:x}-{end:x}"))?,
                MMapPath::Vdso => vdso_id()?,
                _ => return None,
            };
            Some(Mapping {
                addresses: start..end,
                offset: map.offset,
                id,
            })
        });
        Self(mappings.collect())
    }

    /// The build id and the file offset of `address`.
    pub fn place(&self, address: u64) -> Option<(&str, u64)> {
        let mapping = self.0.iter().find(|map| map.addresses.contains(&address))?;
        let offset = (address - mapping.addresses.start).checked_add(mapping.offset)?;
        Some((&mapping.id, offset))
    }

    /// The reverse of [`Self::place`].
    pub fn address(&self, id: &str, offset: u64) -> Option<u64> {
        self.0.iter().filter(|map| map.id == id).find_map(|map| {
            let within = offset.checked_sub(map.offset)?;
            let address = map.addresses.start.checked_add(within)?;
            map.addresses.contains(&address).then_some(address)
        })
    }
}

/// The vDSO changes only with the kernel.
fn vdso_id() -> Option<String> {
    let read = |name| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let (release, version) = (read("osrelease")?, read("version")?);
    Some(format!("vdso {} {}", release.trim(), version.trim()))
}

/// The build id of the program that `pid` runs, in hexadecimal.
pub fn executable_id(pid: u32) -> Option<String> {
    build_id(format!("/proc/{pid}/exe"))
}

fn build_id(path: impl AsRef<Path>) -> Option<String> {
    let file: ReadCache<File> = ReadCache::new(open_regular(path.as_ref())?);
    let header = FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    (header.phnum(endian, &file).ok()? <= MAX_HEADERS).then_some(())?;
    let segments = header.program_headers(endian, &file).ok()?.iter();
    let notes = segments
        .filter(|segment| segment.p_filesz(endian) <= MAX_NOTE_BYTES)
        .filter_map(|segment| segment.notes(endian, &file).ok().flatten())
        .take(MAX_NOTE_SEGMENTS);
    let id = notes
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| {
            let kind = (note.name(), note.n_type(endian));
            matches!(kind, (b"GNU", NT_GNU_BUILD_ID) | (b"Go", NT_GO_BUILD_ID))
                && ID_BYTES.contains(&note.desc().len())
        })?;
    Some(id.desc().iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_has_an_id_and_other_files_have_none() {
        let id = build_id("/bin/sh").unwrap();
        assert_eq!(id.len(), 40);
        assert_ne!(Some(id), build_id("/bin/ls"));
        for path in ["/etc/passwd", "/dev/zero", "/", "/nonexistent"] {
            assert_eq!(build_id(path), None, "{path}");
        }
    }

    #[test]
    fn a_place_leads_to_the_same_code_wherever_it_is_mapped() {
        let at = |start| {
            Layout(vec![Mapping {
                addresses: start..start + 0x2000,
                offset: 0x1000,
                id: "ab".into(),
            }])
        };
        assert_eq!(at(0x5000).place(0x6010), Some(("ab", 0x2010)));
        assert_eq!(at(0x5000).place(0x7000), None);
        assert_eq!(at(0x9000).address("ab", 0x2010), Some(0xa010));
        for (id, offset) in [("cd", 0x2010), ("ab", 0xfff), ("ab", 0x3000), ("ab", !0)] {
            assert_eq!(at(0x9000).address(id, offset), None);
        }
    }
}
