//! Builds the programs under tests/ into cargo's temporary folder.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::fcntl::{Flock, FlockArg};

use super::repository;

const C_FLAGS: [&str; 6] = [
    "-O2",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-D_GNU_SOURCE",
    "-pthread",
];

/// A C or Go program of one source file.
#[derive(Clone, Debug)]
pub struct Program {
    source: PathBuf,
    name: String,
    flags: Vec<&'static str>,
}

impl Program {
    /// `source` is relative to tests/. The program is named after it, less the extension.
    pub fn new(source: &str) -> Self {
        let source = repository("tests").join(source);
        let name = source.file_stem().unwrap().to_str().unwrap().to_owned();
        Self {
            source,
            name,
            flags: Vec::new(),
        }
    }

    /// Builds it with more compiler flags, under a name of its own.
    pub fn variant(self, name: &str, flags: &[&'static str]) -> Self {
        Self {
            name: name.to_owned(),
            flags: flags.to_vec(),
            ..self
        }
    }

    /// Returns the executable's path, having built it unless it is up to date.
    pub fn build(&self) -> PathBuf {
        let folder = self.source.parent().and_then(Path::file_name).unwrap();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
        fs::create_dir_all(&folder).unwrap();
        // Files of tests run side by side, and share programs.
        let _lock = Flock::lock(File::open(&folder).unwrap(), FlockArg::LockExclusive).unwrap();
        let output = folder.join(&self.name);
        if self.source.extension().is_some_and(|ext| ext == "go") {
            let mut go = Command::new("go");
            go.env("CGO_ENABLED", "0").args(["build", "-o"]);
            run(go.arg(&output).args(&self.flags).arg(&self.source));
        } else {
            self.build_c(&output);
        }
        output
    }

    fn build_c(&self, output: &Path) {
        // The preprocessed text covers every header.
        let mut hasher = DefaultHasher::new();
        (run(self.gcc().arg("-E")), C_FLAGS, &self.flags).hash(&mut hasher);
        let key = hasher.finish().to_ne_bytes();
        let stamp = output.with_file_name(format!("{}.stamp", self.name));
        if !output.exists() || !fs::read(&stamp).is_ok_and(|old| old == key) {
            run(self.gcc().arg("-o").arg(output));
            fs::write(stamp, key).unwrap();
        }
    }

    fn gcc(&self) -> Command {
        let mut gcc = Command::new("gcc");
        for folder in ["tests/common", "kernel/uapi"] {
            gcc.arg("-I").arg(repository(folder));
        }
        gcc.args(C_FLAGS).arg(&self.source).args(&self.flags);
        gcc
    }
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{errors}");
    output.stdout
}
