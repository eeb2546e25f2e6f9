//! A library's file: an ELF object that `sdk/safecall/library.ld` has laid out.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, SectionFlags,
    SymbolKind, elf,
};
use underpass_abi::{PAGE_SIZE, sys};
use xxhash_rust::xxh3::Xxh3;

use crate::error::Error;
use crate::{declaration, flow, layout};

/// `SAFE_FORMAT_VERSION` in the SDK.
pub const FORMAT_VERSION: u32 = 1;

const MAGIC: &[u8] = b"UPSAFE\0\0";
const NAME_SIZE: usize = sys::UP_SAFE_NAME_SIZE as usize;
const HEADER_SIZE: usize = 16 + NAME_SIZE;
const ENTRY_SIZE: usize = 8 + NAME_SIZE + 248;
/// Room for the largest image, and its debugging information.
const MAX_FILE: u64 = 2 * sys::UP_SAFE_MAX_IMAGE as u64;

const IMAGE_SECTIONS: [&str; 4] = [".text", ".rodata", ".data", ".bss"];
const LOADER_SECTIONS: [&str; 8] = [
    ".safe.header",
    ".safe.entries",
    ".rela.dyn",
    ".dynamic",
    ".dynsym",
    ".dynstr",
    ".gnu.hash",
    ".hash",
];

type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub function: u32,
    /// Each one's declaration, and its name.
    pub parameters: Vec<(String, String)>,
}

/// A library that has passed the checks that need no module.
#[derive(Debug)]
pub struct Library {
    name: String,
    pub(crate) ring: u32,
    pub(crate) entries: Vec<Entry>,
    /// As far as it is not zero.
    pub(crate) image: Vec<u8>,
    pub(crate) text_size: u32,
    pub(crate) data_start: u32,
    pub(crate) image_size: u32,
    pub(crate) relocations: Vec<u32>,
    pub(crate) variables: Vec<sys::up_safe_variable>,
    functions: BTreeMap<u64, String>,
}

impl Library {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let malformed = |reason| Error::Malformed {
            path: path.to_owned(),
            reason,
        };
        // Opening a FIFO would wait for its writer.
        let mut options = File::options();
        let file = options.read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let mut file = file.map_err(Error::io("open", path))?;
        let meta = file.metadata().map_err(Error::io("read", path))?;
        if !meta.is_file() || meta.len() > MAX_FILE {
            return Err(malformed("it is no regular file of at most 512 MiB".into()));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .map_err(Error::io("read", path))?;
        Self::parse(&bytes).map_err(malformed)
    }

    /// The error is the reason for refusing it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let elf = Elf::parse(bytes)
            .ok()
            .filter(|elf| elf.architecture() == Architecture::X86_64)
            .ok_or("it is no x86-64 ELF file, or is cut short; make one with `underpass safecall build`")?;
        let (name, ring) = header(&elf)?;
        let mut library = Self {
            name,
            ring,
            entries: Vec::new(),
            image: Vec::new(),
            text_size: 0,
            data_start: 0,
            image_size: 0,
            relocations: Vec::new(),
            variables: Vec::new(),
            functions: functions(&elf),
        };
        library.lay_out(&elf)?;
        let outside = library.relocate(&elf)?;
        library.entries = entries(&elf, &outside)?;

        let text = &library.image[..library.text_size as usize];
        let starts = library.entries.iter().map(|entry| entry.function.into());
        flow::check(text, starts)
            .map_err(|fault| format!("{}, at {}", fault.reason, library.place(fault.at)))?;
        let data = library.data_start.into()..library.image_size.into();
        library.variables = layout::read(&elf, data);
        Ok(library)
    }

    /// The name that it declares.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Tells one build from another by what is loaded, so not by its debugging information.
    pub fn fingerprint(&self) -> u64 {
        let mut hash = Xxh3::new();
        hash.update(&self.image);
        let sizes = [self.ring, self.text_size, self.data_start, self.image_size];
        for word in sizes.iter().chain(&self.relocations) {
            hash.update(&word.to_le_bytes());
        }
        for entry in &self.entries {
            hash.update(format!("{}={};", entry.name, entry.function).as_bytes());
        }
        hash.digest()
    }

    /// An offset in the code, in words.
    pub(crate) fn place(&self, offset: u64) -> String {
        match self.functions.range(..=offset).next_back() {
            Some((start, name)) => format!("{name}+{:#x}", offset - start),
            None => format!("offset {offset:#x}"),
        }
    }

    fn lay_out(&mut self, elf: &Elf) -> Result<(), String> {
        for section in elf.sections() {
            let name = section.name().unwrap_or_default();
            let loaded = matches!(section.flags(),
                SectionFlags::Elf { sh_flags } if sh_flags & u64::from(elf::SHF_ALLOC) != 0);
            let known = IMAGE_SECTIONS.contains(&name) || LOADER_SECTIONS.contains(&name);
            if loaded && !known && section.size() > 0 {
                return Err(format!(
                    "it has a section {name:?}; there are no constructors or thread-local storage"
                ));
            }
        }

        let mut end: u64 = 0;
        for name in IMAGE_SECTIONS {
            // Code, constants and data have different protections.
            if name != ".bss" {
                end = end.next_multiple_of(PAGE_SIZE);
            }
            if name == ".data" {
                self.data_start = end as u32;
            }
            let Some((range, bytes)) = image_section(elf, name)? else {
                continue;
            };
            if range.start < end || (name == ".text" && range.start != 0) {
                return Err(format!("its section {name} is out of place"));
            }
            end = range.end;
            if name == ".text" {
                self.text_size = end as u32;
            }
            if !bytes.is_empty() {
                self.image.resize(range.start as usize, 0);
                self.image.extend(bytes);
            }
        }
        self.image_size = end as u32;
        if self.text_size > sys::UP_SAFE_MAX_TEXT || self.text_size as usize > self.image.len() {
            return Err("its code is missing, or larger than 1 MiB".into());
        }
        Ok(())
    }

    /// Returns the pointers that lie outside the image, by their addresses.
    fn relocate(&mut self, elf: &Elf) -> Result<BTreeMap<u64, u64>, String> {
        let relative = RelocationFlags::Elf {
            r_type: elf::R_X86_64_RELATIVE,
        };
        let mut outside = BTreeMap::new();
        for (at, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            if relocation.flags() != relative {
                return Err("it needs a dynamic linker".into());
            }
            if at >= self.image_size.into() {
                outside.insert(at, relocation.addend() as u64);
                continue;
            }
            let word = self.image.get_mut(at as usize..at as usize + 8);
            word.filter(|_| at >= self.text_size.into())
                .ok_or("a relocation lies outside its constants and data")?
                .copy_from_slice(&relocation.addend().to_le_bytes());
            self.relocations.push(at as u32);
        }
        Ok(outside)
    }
}

type Contents<'a> = (Range<u64>, &'a [u8]);

fn image_section<'a>(elf: &Elf<'a>, name: &str) -> Result<Option<Contents<'a>>, String> {
    let Some(section) = elf.section_by_name(name).filter(|it| it.size() > 0) else {
        return Ok(None);
    };
    let end = section.address().saturating_add(section.size());
    if end > sys::UP_SAFE_MAX_IMAGE.into() {
        return Err("its code and data are larger than 256 MiB".into());
    }
    let bytes = section
        .data()
        .map_err(|_| format!("its section {name} is cut short"))?;
    Ok(Some((section.address()..end, bytes)))
}

fn section_bytes<'a>(elf: &Elf<'a>, name: &str) -> Option<(u64, &'a [u8])> {
    let section = elf.section_by_name(name)?;
    Some((section.address(), section.data().ok()?))
}

fn text_of(field: &[u8]) -> Option<&str> {
    CStr::from_bytes_until_nul(field).ok()?.to_str().ok()
}

fn header(elf: &Elf) -> Result<(String, u32), String> {
    let (_, bytes) = section_bytes(elf, ".safe.header")
        .filter(|(_, bytes)| bytes.starts_with(MAGIC) && bytes.len() >= 16)
        .ok_or("it has no SAFE_LIBRARY declaration")?;
    let word = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| bytes[at + byte]));
    let (version, ring) = (word(8), word(12));
    if version != FORMAT_VERSION {
        return Err(format!(
            "its format is version {version}, and this program reads version {FORMAT_VERSION}; \
             build it again"
        ));
    }
    if ring > sys::UP_SAFE_MAX_RING {
        return Err(format!("its ring is {ring}, not 0, 1 or 2"));
    }
    let name = bytes.get(16..HEADER_SIZE).and_then(text_of);
    let name = name.filter(|name| declaration::is_identifier(name));
    let name = name.ok_or("its name is no C identifier of at most 63 characters")?;
    Ok((name.to_owned(), ring))
}

fn entries(elf: &Elf, pointers: &BTreeMap<u64, u64>) -> Result<Vec<Entry>, String> {
    let (address, bytes) = section_bytes(elf, ".safe.entries").unwrap_or_default();
    let count = bytes.len() / ENTRY_SIZE;
    if !(1..=sys::UP_SAFE_MAX_ENTRIES as usize).contains(&count) {
        return Err(format!("it has {count} entries, not from 1 to 256"));
    }
    let mut entries = Vec::new();
    for (index, record) in bytes.chunks_exact(ENTRY_SIZE).enumerate() {
        let (name, parameters) = record[8..].split_at(NAME_SIZE);
        let name = text_of(name).filter(|name| declaration::is_identifier(name));
        let name = name.ok_or("an entry's name is no C identifier of at most 63 characters")?;
        let function = pointers.get(&address.wrapping_add((index * ENTRY_SIZE) as u64));
        let function = function.and_then(|&function| function.try_into().ok());
        entries.push(Entry {
            name: name.to_owned(),
            function: function.ok_or_else(|| format!("the entry {name} has no function"))?,
            parameters: declaration::parameters(name, text_of(parameters))
                .map_err(|reason| format!("the entry {name} {reason}"))?,
        });
    }
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    match entries.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(format!("two entries are named {}", pair[0].name)),
        None => Ok(entries),
    }
}

fn functions(elf: &Elf) -> BTreeMap<u64, String> {
    let functions = elf.symbols().filter(|it| it.kind() == SymbolKind::Text);
    functions
        .filter_map(|it| Some((it.address(), it.name().ok()?.escape_debug().to_string())))
        .collect()
}
