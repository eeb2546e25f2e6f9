//! Names for addresses and system calls. A name comes from the program, so it may hold any text.

mod layout;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, SHT_SYMTAB_SHNDX};
use object::read::ReadCache;
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Endianness, Object, ObjectSegment, ObjectSymbol, SymbolKind};
use procfs::process::{MMapPath, Process};

pub use layout::{Layout, Mapping, executable_id};

/// Beyond these a file is treated as having no symbols.
const MAX_HEADERS: usize = 1 << 16;
const MAX_SYMBOL_BYTES: u64 = 64 << 20;

/// An address, as a place in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// The file's name, or `[vdso]`, `[anonymous]` or `[unknown]`.
    pub object: String,
    /// `function+0x1b`, or without a symbol the address within the object.
    pub symbol: String,
}

/// Text that came from a program, with nothing left in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|character| match character {
            '\'' | '"' | '\\' => character.to_string(),
            _ => character.escape_debug().to_string(),
        })
        .collect()
}

/// The name of an x86-64 system call, or its number.
pub fn syscall_name(number: u32) -> String {
    syscalls::Sysno::new(number as usize)
        .map_or_else(|| number.to_string(), |call| call.name().into())
}

/// Looks up `address` in the running process `pid`.
pub fn locate(pid: u32, address: u64) -> Location {
    let maps = Process::new(pid as i32)
        .and_then(|process| process.maps())
        .ok();
    let map = maps
        .into_iter()
        .flatten()
        .find(|map| (map.address.0..map.address.1).contains(&address));
    let unnamed = |object: &str, offset: u64| Location {
        object: object.into(),
        symbol: format!("{offset:#x}"),
    };
    let Some(map) = map else {
        return unnamed("[unknown]", address);
    };
    let (start, end) = map.address;
    let offset = address - start + map.offset;
    match map.pathname {
        MMapPath::Path(path) => {
            // A user's path may lead anywhere, so root opens only the very file that is mapped.
            // SAFETY: geteuid takes no arguments and cannot fail.
            let file = open_regular(&match unsafe { libc::geteuid() } {
                0 => format!("/proc/{pid}/map_files/{start:x}-{end:x}").into(),
                _ => Path::new(&format!("/proc/{pid}/root")).join(relative(&path)),
            });
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let symbol = file.and_then(|file| symbol_at(file, offset));
            Location {
                symbol: symbol.unwrap_or_else(|| format!("{offset:#x}")),
                object: name.into(),
            }
        }
        MMapPath::Vdso => unnamed("[vdso]", offset),
        _ => unnamed("[anonymous]", address),
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// Opens a regular file, without waiting for a FIFO's writer or for a lease.
fn open_regular(path: &Path) -> Option<File> {
    let mut options = File::options();
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

/// Whether the tables that a lookup reads are of a sane size. The file says how large they are.
fn is_modest(file: &ReadCache<&File>) -> Option<bool> {
    let header = FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    if header.shnum(endian, file).ok()? > MAX_HEADERS
        || header.phnum(endian, file).ok()? > MAX_HEADERS
    {
        return Some(false);
    }
    let sections = header.section_headers(endian, file).ok()?.iter();
    let tables = sections.filter(|section| {
        [SHT_SYMTAB, SHT_DYNSYM, SHT_SYMTAB_SHNDX].contains(&section.sh_type(endian))
    });
    let size = tables.fold(0u64, |sum, table| sum.saturating_add(table.sh_size(endian)));
    Some(size <= MAX_SYMBOL_BYTES)
}

fn symbol_at(file: File, offset: u64) -> Option<String> {
    symbols_at(&file, &[offset])?.pop()?
}

/// For each offset in an ELF file, the `symbol` of its [`Location`], if a segment holds it.
pub fn symbols_at(file: &File, offsets: &[u64]) -> Option<Vec<Option<String>>> {
    // Reads only the tables that it needs, however large the file.
    let cache = ReadCache::new(file);
    is_modest(&cache)?.then_some(())?;
    let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    let addresses = Vec::from_iter(offsets.iter().map(|offset| {
        elf.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            let within = offset.checked_sub(start).filter(|&within| within < size)?;
            segment.address().checked_add(within)
        })
    }));
    let known = || addresses.iter().flatten().copied();
    let (lowest, highest) = (known().min()?, known().max()?);
    let near = elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| {
        symbol.address() <= highest && symbol.address().saturating_add(symbol.size()) > lowest
    });
    let near = Vec::from_iter(near.map(|symbol| (symbol.address(), symbol.size(), symbol)));
    let name = |address: u64| {
        let covering = near.iter().filter_map(|(start, size, symbol)| {
            let within = address.checked_sub(*start).filter(|within| within < size)?;
            (symbol.kind() == SymbolKind::Text).then_some((symbol.name().ok()?, within))
        });
        // Of `read`, `__read` and `__libc_read`, people know the shortest.
        match covering.min_by_key(|(name, _)| name.len()) {
            Some((name, within)) => format!("{name}+{within:#x}"),
            None => format!("{address:#x}"),
        }
    };
    Some(addresses.iter().map(|address| address.map(name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_a_function_of_libc() {
        let location = locate(std::process::id(), libc::getppid as *const () as u64 + 5);
        assert_eq!(
            (&*location.object, &*location.symbol),
            ("libc.so.6", "getppid+0x5")
        );
    }

    #[test]
    fn an_unmapped_address_keeps_its_number() {
        let location = locate(std::process::id(), 0x10);
        assert_eq!(
            (&*location.object, &*location.symbol),
            ("[unknown]", "0x10")
        );
    }

    #[test]
    fn names_system_calls() {
        assert_eq!([syscall_name(0), syscall_name(9999)], ["read", "9999"]);
    }
}
