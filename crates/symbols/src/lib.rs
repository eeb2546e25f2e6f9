//! Names for addresses and system calls. A name comes from the program, so it may hold any text.

use std::fs::File;
use std::path::Path;

use object::read::ReadCache;
use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};
use procfs::process::{MMapPath, Process};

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
            // The first names the very file that is mapped, but needs privilege.
            let file =
                File::open(format!("/proc/{pid}/map_files/{start:x}-{end:x}")).or_else(|_| {
                    File::open(Path::new(&format!("/proc/{pid}/root")).join(relative(&path)))
                });
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let symbol = file.ok().and_then(|file| symbol_at(file, offset));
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

fn symbol_at(file: File, offset: u64) -> Option<String> {
    // Reads only the tables that it needs, however large the file.
    let cache = ReadCache::new(file);
    let elf = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&cache).ok()?;
    let address = elf.segments().find_map(|segment| {
        let (start, size) = segment.file_range();
        let within = offset.checked_sub(start).filter(|&within| within < size)?;
        segment.address().checked_add(within)
    })?;
    let covering = elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .filter_map(|symbol| {
            let within = address
                .checked_sub(symbol.address())
                .filter(|&within| within < symbol.size())?;
            (symbol.kind() == SymbolKind::Text).then_some((symbol.name().ok()?, within))
        });
    // Of `read`, `__read` and `__libc_read`, people know the shortest.
    Some(match covering.min_by_key(|(name, _)| name.len()) {
        Some((name, within)) => format!("{name}+{within:#x}"),
        None => format!("{address:#x}"),
    })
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
