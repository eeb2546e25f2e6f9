//! Addresses as places in files that are known by their build id, and so hold in any process.

use std::fmt::Write;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::Endianness;
use object::elf::{FileHeader64, NT_GNU_BUILD_ID, NT_GO_BUILD_ID};
use object::read::ReadCache;
use object::read::elf::{FileHeader, ProgramHeader};
use procfs::FromBufRead;
use procfs::process::{MMapPath, MemoryMaps};

use crate::{MAX_HEADERS, open_regular};

const MAX_MAPPINGS: usize = 1024;
const MAX_NOTE_BYTES: u64 = 64 << 10;
const MAX_NOTE_SEGMENTS: usize = 16;
/// An id in hexadecimal must fit in a file's name.
const ID_BYTES: Range<usize> = 4..101;

/// A range of a process's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// The offset of the range within its file.
    pub offset: u64,
    /// The file's build id. A file without one gets `file` with its device and inode, which may
    /// change at a reboot.
    pub id: String,
    pub name: String,
}

impl Mapping {
    /// Whether `id` names the same code after a reboot.
    pub fn lasts(id: &str) -> bool {
        !id.starts_with("file ")
    }

    /// Opens the mapped file, which needs root. A user's path may lead anywhere, so this opens the
    /// very file that is mapped.
    pub fn open(&self, pid: u32) -> Option<File> {
        let Range { start, end } = self.addresses;
        open_regular(format!("/proc/{pid}/map_files/{start:x}-{end:x}").as_ref())
    }

    /// The offset in its file of one of its addresses.
    pub fn offset_of(&self, address: u64) -> u64 {
        (address - self.addresses.start).wrapping_add(self.offset)
    }
}

/// The code that a process had mapped from files at one moment.
#[derive(Default)]
pub struct Layout(Vec<Mapping>);

impl Layout {
    /// Reads the layout of `pid`, which needs root. It is empty for a process that has ended.
    pub fn of(pid: u32) -> Self {
        let text = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        // Parsing is slow, so it gets only the lines of executable mappings.
        let is_code = |line: &&[u8]| {
            let permissions = line.split(|&byte| byte == b' ').nth(1);
            permissions.is_some_and(|permissions| permissions.get(2) == Some(&b'x'))
        };
        let lines = text.split_inclusive(|&byte| byte == b'\n').filter(is_code);
        let maps = lines.filter_map(|line| MemoryMaps::from_buf_read(line).ok());
        let mappings = maps.flatten().take(MAX_MAPPINGS).filter_map(|map| {
            let mut mapping = Mapping {
                addresses: map.address.0..map.address.1,
                offset: map.offset,
                id: format!("file {:?} {}", map.dev, map.inode),
                name: "[vdso]".into(),
            };
            match map.pathname {
                MMapPath::Path(path) => {
                    mapping.name = path.file_name()?.to_string_lossy().into();
                    mapping.id = mapping.open(pid).and_then(id_of).unwrap_or(mapping.id);
                }
                MMapPath::Vdso => mapping.id = vdso_id()?,
                _ => return None,
            }
            Some(mapping)
        });
        Self(mappings.collect())
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.0
    }

    pub fn holding(&self, address: u64) -> Option<&Mapping> {
        self.0.iter().find(|map| map.addresses.contains(&address))
    }

    /// The build id and the file offset of `address`.
    pub fn place(&self, address: u64) -> Option<(&str, u64)> {
        let mapping = self
            .holding(address)
            .filter(|map| Mapping::lasts(&map.id))?;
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
    id_of(open_regular(path.as_ref())?)
}

fn id_of(file: File) -> Option<String> {
    let file = ReadCache::new(file);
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
                name: String::new(),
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
