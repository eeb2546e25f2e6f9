//! What a file needs in order to run: shared libraries, or an interpreter.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::host::{self, Context};

/// As much of a script's first line as the kernel reads.
const HEAD_LEN: u64 = 256;
const FILES_PER_LDD: usize = 200;

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Elf,
    Script {
        interpreter: PathBuf,
        /// The program to look up on the PATH, when the interpreter is `env`.
        through_env: Option<PathBuf>,
    },
    Data,
}

pub fn kind(path: &Path) -> Result<Kind, host::Error> {
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEAD_LEN).read_to_end(&mut head))
        .cannot("read", path)?;
    Ok(classify(&head))
}

fn classify(head: &[u8]) -> Kind {
    if head.starts_with(b"\x7fELF") {
        return Kind::Elf;
    }
    let line = head.strip_prefix(b"#!").unwrap_or_default();
    let line = line.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut words = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let path = |word| PathBuf::from(OsStr::from_bytes(word));
    let Some(interpreter) = words.next().map(path).filter(|path| path.is_absolute()) else {
        return Kind::Data;
    };
    let through_env = words
        .find(|word| !word.starts_with(b"-") && !word.contains(&b'='))
        .filter(|_| interpreter.ends_with("env"))
        .map(path);
    Kind::Script {
        interpreter,
        through_env,
    }
}

#[derive(Debug, Default)]
pub struct Libraries {
    pub found: BTreeSet<PathBuf>,
    pub missing: BTreeSet<String>,
}

/// Everything that the dynamic loader would map for `objects`, the loader included.
pub fn libraries(objects: &[PathBuf]) -> Result<Libraries, host::Error> {
    let mut libraries = Libraries::default();
    for batch in objects.chunks(FILES_PER_LDD) {
        let ldd = host::require("ldd", "libc-bin")?;
        // The guest has no LD_LIBRARY_PATH either. The status says only that some file is static.
        let output = Command::new(&ldd).env_clear().args(batch).output();
        parse_ldd(
            &String::from_utf8_lossy(&output.cannot("run", &ldd)?.stdout),
            &mut libraries,
        );
    }
    Ok(libraries)
}

fn parse_ldd(output: &str, libraries: &mut Libraries) {
    for line in output.lines().filter_map(|line| line.strip_prefix('\t')) {
        if let Some(name) = line.strip_suffix(" => not found") {
            libraries.missing.insert(name.to_owned());
        } else if let Some((mapping, _address)) = line.rsplit_once(" (0x") {
            let paths = mapping.split(" => ").filter(|path| path.starts_with('/'));
            libraries.found.extend(paths.map(PathBuf::from));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_names_its_interpreter() {
        let script = |interpreter: &str, through_env: Option<&str>| Kind::Script {
            interpreter: interpreter.into(),
            through_env: through_env.map(PathBuf::from),
        };
        assert_eq!(
            classify(b"#! /bin/awk -f x\nBEGIN"),
            script("/bin/awk", None)
        );
        assert_eq!(
            classify(b"#!/usr/bin/env -S A=1 python3 -u\n"),
            script("/usr/bin/env", Some("python3"))
        );
        assert_eq!(classify(b"#![no_std]\n"), Kind::Data);
        assert_eq!(classify(b"/bin/sh\n"), Kind::Data);
    }

    #[test]
    fn ldd_lists_found_and_missing_libraries() {
        let mut libraries = Libraries::default();
        let output = "/bin/a:\n\tlinux-vdso.so.1 (0x1)\n\tlibb.so => /my libs/libb.so (0x2)\n\
            \tlibc.so => not found\n\t/lib64/ld.so (0x3)\n/bin/d:\n\tstatically linked\n";
        parse_ldd(output, &mut libraries);
        assert_eq!(
            libraries.found,
            ["/lib64/ld.so".into(), "/my libs/libb.so".into()].into()
        );
        assert_eq!(libraries.missing, ["libc.so".into()].into());
    }
}
