//! A compiled program, not yet loaded.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Architecture, LittleEndian, Object as _, ObjectSection, ObjectSymbol, SymbolKind};

use crate::Error;

/// The verifier's limit of a million instructions is 8 MB; the rest is debugging information.
const MAX_BYTES: u64 = 64 << 20;

pub(crate) type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// What `underpass anycall build` writes: an ELF file that holds one program.
#[derive(Clone, Debug)]
pub struct Object {
    bytes: Cow<'static, [u8]>,
    fingerprint: u64,
}

impl Object {
    pub fn new(bytes: Vec<u8>) -> Result<Self, Error> {
        check(&bytes)?;
        Ok(Self {
            fingerprint: fingerprint(&bytes),
            bytes: bytes.into(),
        })
    }

    /// For `include_bytes!`. In a static it costs nothing until it is loaded.
    pub const fn embedded(bytes: &'static [u8]) -> Self {
        Self {
            fingerprint: fingerprint(bytes),
            bytes: Cow::Borrowed(bytes),
        }
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|source| Error::Read {
                path: path.to_owned(),
                source,
            })?;
        Self::new(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Tells one build from another. It secures nothing: only an administrator can load.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

/// FNV-1a, as in the C library.
const fn fingerprint(mut bytes: &[u8]) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    while let [byte, rest @ ..] = bytes {
        hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
        bytes = rest;
    }
    hash
}

pub(crate) fn check(bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::Malformed("it is larger than 64 MiB"));
    }
    let elf = Elf::parse(bytes).map_err(|_| Error::Malformed("it is not a whole ELF file"))?;
    if elf.architecture() != Architecture::Bpf {
        return Err(Error::Malformed("it is not compiled for BPF"));
    }
    if elf.section_by_name(".BTF").is_none() {
        return Err(Error::Malformed("it was compiled without -g, or stripped"));
    }
    let section_of = |index| elf.section_by_index(index).ok()?.name().ok();
    let entries: Vec<_> = elf
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::Text)
        .filter_map(|symbol| section_of(symbol.section_index()?))
        .filter(|&section| section != ".text")
        .collect();
    match entries[..] {
        ["syscall"] => Ok(()),
        _ => Err(Error::Malformed("it must hold exactly one ANYCALL_PROGRAM")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::VECTOR_OBJECT;

    #[test]
    fn the_fingerprint_is_fnv_1a() {
        assert_eq!(fingerprint(b"foobar"), 0x8594_4171_f739_67e8);
    }

    #[test]
    fn only_a_whole_bpf_object_passes() {
        let good = VECTOR_OBJECT.bytes();
        assert!(Object::new(good.to_vec()).is_ok());
        let native = std::fs::read("/bin/true").unwrap();
        for (bytes, cause) in [
            (&[][..], "ELF"),
            (&good[..good.len() / 2], "ELF"),
            (&native, "BPF"),
        ] {
            let error = Object::new(bytes.to_vec()).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
        let endless = Object::read("/dev/zero").unwrap_err();
        assert!(endless.to_string().contains("64 MiB"));
    }
}
